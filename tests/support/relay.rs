//! A way to a loopback server that can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

/// What is passing through.
#[derive(Clone, Copy)]
pub enum Passing<'a> {
    Request(&'a [u8]),
    Reply,
}

/// Starts a relay to `server`, which drops a connection as soon as `lets_by` says no. Gives its
/// address.
pub fn relay(
    server: &str,
    lets_by: impl Fn(Passing<'_>) -> bool + Send + Sync + 'static,
) -> SocketAddr {
    start(server, move |bytes, is_request| {
        let passing = match is_request {
            true => Passing::Request(bytes),
            false => Passing::Reply,
        };
        lets_by(passing).then(|| bytes.into())
    })
}

/// Starts a relay to `server`, which passes on what `rewrite` makes of each piece of a request.
pub fn rewriting_relay(
    server: &str,
    rewrite: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static,
) -> SocketAddr {
    start(server, move |bytes, is_request| match is_request {
        true => Some(rewrite(bytes)),
        false => Some(bytes.into()),
    })
}

/// `filter` gets each piece, and whether it is of a request. With `None` it drops the connection.
fn start(
    server: &str,
    filter: impl Fn(&[u8], bool) -> Option<Vec<u8>> + Send + Sync + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = server.to_owned();
    let filter = Arc::new(filter);
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&server).unwrap();
            for (from, to, is_request) in [
                (near.try_clone().unwrap(), far.try_clone().unwrap(), true),
                (far, near, false),
            ] {
                let filter = filter.clone();
                std::thread::spawn(move || pass(from, to, |bytes| filter(bytes, is_request)));
            }
        }
    });
    address
}

fn pass(mut from: TcpStream, mut to: TcpStream, filter: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    let mut buffer = vec![0; 64 << 10];
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if filter(&buffer[..length]).is_none_or(|bytes| to.write_all(&bytes).is_err()) {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
