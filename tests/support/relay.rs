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
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = server.to_owned();
    let lets_by = Arc::new(lets_by);
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&server).unwrap();
            for (from, to, is_request) in [
                (near.try_clone().unwrap(), far.try_clone().unwrap(), true),
                (far, near, false),
            ] {
                let lets_by = lets_by.clone();
                let passing = move |bytes: &[u8]| {
                    lets_by(if is_request {
                        Passing::Request(bytes)
                    } else {
                        Passing::Reply
                    })
                };
                std::thread::spawn(move || pass(from, to, passing));
            }
        }
    });
    address
}

fn pass(mut from: TcpStream, mut to: TcpStream, lets_by: impl Fn(&[u8]) -> bool) {
    let mut buffer = vec![0; 64 << 10];
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if !lets_by(&buffer[..length]) || to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
