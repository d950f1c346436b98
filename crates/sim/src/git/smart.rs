//! Git's smart HTTP protocol, through `git http-backend`.

use std::io;
use std::path::Path;
use std::process::Command;

use super::run_with_input;
use crate::http::{Reply, Request};

/// Serves `path`, which is relative to `repository`, with the git `command` for that.
pub(crate) fn serve_http(
    mut command: Command,
    repository: &Path,
    login: &str,
    request: &Request,
    path: &str,
) -> io::Result<Reply> {
    command
        .arg("http-backend")
        .env_remove("GIT_DIR")
        .env("GIT_PROJECT_ROOT", repository)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("PATH_INFO", path),
            ("QUERY_STRING", &request.query),
            ("REQUEST_METHOD", &request.method),
            ("REMOTE_USER", login),
            ("CONTENT_LENGTH", &request.body.len().to_string()),
        ]);
    for (variable, header) in [
        ("CONTENT_TYPE", "content-type"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
        ("GIT_PROTOCOL", "git-protocol"),
    ] {
        if let Some(value) = request.header(header) {
            command.env(variable, value);
        }
    }
    let output = run_with_input(&mut command, &request.body)?;
    parse_cgi(&output.stdout)
        .ok_or_else(|| io::Error::other(String::from_utf8_lossy(&output.stderr)))
}

/// Reads a CGI program's output: headers, an empty line, and a body.
fn parse_cgi(output: &[u8]) -> Option<Reply> {
    let end = output.windows(4).position(|window| window == b"\r\n\r\n")?;
    let mut reply = Reply::empty(200);
    reply.body = output[end + 4..].to_vec();
    for line in String::from_utf8_lossy(&output[..end]).lines() {
        match line.split_once(": ") {
            Some(("Status", value)) => {
                let code = value.split(' ').next().unwrap_or_default();
                reply.status = code.parse().unwrap_or(500);
            }
            Some((name, value)) => reply = reply.header(name, value),
            None => {}
        }
    }
    Some(reply)
}
