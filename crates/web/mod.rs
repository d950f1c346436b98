//! The page of `qrspi serve`. It draws what the engine reports, and decides nothing.

mod board;
mod calls;
mod guard;
mod pages;
mod render;
mod reply;
mod routes;
mod site;
mod webhooks;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use qrspi::Waker;
use qrspi::model::{Context, Result, Secret};

pub use self::board::Board;
use self::guard::{Guard, Peer};
pub use self::site::{Repository, Site};

/// How many requests may be reading git or a service at once.
const MAX_BLOCKING_THREADS: usize = 16;

/// Serves `site` until the program ends, and gives the address to open. `hosts` are the names that
/// it may be reached by, besides `localhost` and any IP address.
pub fn serve_page(site: Site, address: SocketAddr, hosts: Vec<String>) -> Result<String> {
    let guard = Guard::new(hosts)?;
    let root = guard.root();
    let router = guard.around(routes::router(Arc::new(site), &root));
    let mut address = listen(address, router)?;
    if address.ip().is_unspecified() {
        address.set_ip([127, 0, 0, 1].into());
    }
    Ok(format!("http://{address}{root}/"))
}

/// Takes webhooks until the program ends, and gives the address for them.
pub fn serve_webhooks(waker: Waker, address: SocketAddr, secrets: Vec<Secret>) -> Result<String> {
    let address = listen(address, webhooks::router(waker, secrets))?;
    Ok(format!("http://{address}/"))
}

/// Each address has a thread of its own, so that a flood on one does not slow the other.
fn listen(address: SocketAddr, router: Router) -> Result<SocketAddr> {
    let start = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .enable_all()
            .build()?;
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let bound = listener.local_addr()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let service = router.into_make_service_with_connect_info::<Peer>();
        std::thread::spawn(move || runtime.block_on(axum::serve(listener, service).into_future()));
        std::io::Result::Ok(bound)
    };
    start()
        .context(format!("can't listen on {address}"))
        .map_err(|error| error.hint("name another address; with the port 0, any free one is used"))
}
