//! A server with a private authority, behind a proxy.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

use super::Hub;

/// No resolver knows this name, so only the proxy leads to it.
const HOST: &str = "github.test";

fn certify(hub: &Hub) -> TlsAcceptor {
    hub.sh(&format!(
        "cd $TEST_DIR
         new='openssl req -x509 -newkey rsa:2048 -nodes -days 2'
         $new -subj /CN=Authority -keyout ca.key -out ca.pem
         $new -subj /CN={HOST} -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem \\
             -addext subjectAltName=DNS:{HOST} -addext basicConstraints=CA:FALSE"
    ));
    let chain = vec![CertificateDer::from_pem_file(hub.path("server.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(hub.path("server.key")).unwrap();
    #[allow(deprecated, reason = "the product uses the same provider")]
    let provider = Arc::new(crypto::ring::default_provider());
    let builder = ServerConfig::builder_with_provider(provider);
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let config = builder.with_no_client_auth().with_single_cert(chain, key);
    Arc::new(config.unwrap()).into()
}

/// Answers a `CONNECT` to [`HOST`], and speaks TLS for the plain `server`.
async fn tunnel(client: TcpStream, tls: TlsAcceptor, server: String) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    if !head.starts_with(&format!("CONNECT {HOST}:443 ")) {
        return Ok(());
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    client.get_ref().set_nodelay(true)?;
    let mut server = TcpStream::connect(server).await?;
    server.set_nodelay(true)?;
    io::copy_bidirectional(&mut tls.accept(client).await?, &mut server).await?;
    Ok(())
}

fn start_proxy(runtime: &Runtime, hub: &Hub) -> SocketAddr {
    let tls = certify(hub);
    let server = hub.gh.url().replace("http://", "");
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(tunnel(client, tls.clone(), server.clone()));
        }
    });
    address
}

#[test]
fn a_ticket_lands_over_tls_with_a_private_authority_through_a_proxy() {
    let runtime = Runtime::new().unwrap();
    let mut hub = Hub::new();
    let proxy = format!("http://{}", start_proxy(&runtime, &hub));
    hub.world.env.push(("HTTPS_PROXY".into(), proxy));
    hub.world.forge = "kind = 'github'\ncheck_grace = '0s'".into();
    hub.configure("pipeline = 'quick'");
    hub.git(&format!(
        "remote set-url origin https://{HOST}/acme/widgets.git"
    ));
    hub.qrspi("work T-1").fails(1, "set SSL_CERT_FILE");

    // Git's own setting serves the API too.
    hub.git("config http.sslCAInfo $TEST_DIR/ca.pem");
    hub.reach("design").approve();

    hub.git("config --unset http.sslCAInfo");
    let authority = hub.path("ca.pem").display().to_string();
    hub.world.env.push(("SSL_CERT_FILE".into(), authority));
    hub.work_until("done");
}
