//! A running `qrspi serve`, and a client for it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Child;

use serde_json::Value;

use super::{World, eventually};

pub struct Served {
    child: Child,
    /// The page's address, with its token.
    pub url: String,
    pub webhooks: String,
}

impl Served {
    /// Starts it in `world`, with its output in the file `../served`. Nothing is polled for an hour.
    pub fn start(world: &World, args: &[&str]) -> Self {
        let output = world.path("served");
        let child = world
            .qrspi_command(&["serve", "--json", "--listen=127.0.0.1:0", "--interval=1h"])
            .args(args)
            .stdout(File::create(&output).unwrap())
            .spawn()
            .unwrap();
        let first_line = || {
            let text = fs::read_to_string(&output).unwrap();
            serde_json::from_str::<Value>(text.lines().next()?).ok()
        };
        eventually("it serves", || first_line().is_some());
        let serving = first_line().unwrap();
        let [url, webhooks] =
            ["url", "webhooks"].map(|it| serving[it].as_str().unwrap_or_default());
        Self {
            child,
            url: url.into(),
            webhooks: webhooks.into(),
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends one request, and gives the status and the whole reply.
    pub fn request(url: &str, headers: &[(&str, &str)], body: Option<&str>) -> (u16, String) {
        let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
        let method = if body.is_some() { "POST" } else { "GET" };
        let body = body.unwrap_or_default();
        let length = body.len().to_string();
        let usual = [
            ("host", address),
            ("content-type", "application/json"),
            ("content-length", &length),
        ];
        let is_replaced = |name: &str| headers.iter().any(|header| header.0 == name);
        let mut request = format!("{method} /{path} HTTP/1.0\r\n");
        for (name, value) in usual.iter().filter(|it| !is_replaced(it.0)).chain(headers) {
            request += &format!("{name}: {value}\r\n");
        }
        let mut stream = TcpStream::connect(address).unwrap();
        // A request that is refused may be cut off before its end.
        let _ = stream.write_all(format!("{request}\r\n{body}").as_bytes());
        let mut reply = Vec::new();
        let _ = stream.read_to_end(&mut reply);
        let reply = String::from_utf8(reply).unwrap();
        (reply[9..12].parse().unwrap(), reply)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        let (status, reply) = Self::request(&format!("{}{path}", self.url), &[], None);
        assert_eq!(status, 200, "{reply}");
        reply
    }

    pub fn post(&self, path: &str, body: &Value) -> (u16, String) {
        Self::request(&format!("{}{path}", self.url), &[], Some(&body.to_string()))
    }

    /// Waits until the page at `path` has `text`, and gives it.
    #[track_caller]
    pub fn shows(&self, path: &str, text: &str) -> String {
        eventually(text, || self.get(path).contains(text));
        self.get(path)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let id = self.id().to_string();
        let _ = std::process::Command::new("kill").arg(id).status();
        let _ = self.child.wait();
    }
}
