//! Logging in as a GitHub App.
//!
//! The token is fetched through the [`Transport`], so that it has the same retries, cancellation
//! and redaction as any other request. Its lifetime is measured by the server's clock.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use qrspi_model::{Error, Result, Secret, TokenSource};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;

use super::routes::{Rest, Route};
use crate::http::{Credentials, Effect, Transport};
use crate::text::Time;

/// A token is renewed this many seconds before it expires, so that it outlasts a slow push.
const RENEWAL_MARGIN: u64 = 600;
pub(super) const LOGIN_HINT: &str = "check the App's id and private key, and this machine's clock";

/// The tokens of an App's installation on one repository.
pub(super) struct Installation {
    transport: Arc<Transport>,
    rest: Rest,
    app: App,
    /// The token, and when to renew it. That is by the wall clock, which runs on while the machine
    /// sleeps.
    token: Mutex<Option<(Secret, SystemTime)>>,
    /// What the newest token allows.
    permissions: Mutex<Permissions>,
}

/// `read` or `write`, by each permission's name.
type Permissions = HashMap<String, String>;

struct App {
    id: String,
    key: RsaKeyPair,
}

impl Installation {
    pub fn new(transport: Arc<Transport>, rest: Rest, id: String, pem: &Secret) -> Result<Self> {
        let key = parse_key(pem).ok_or_else(|| {
            Error::usage("the GitHub App's private key is not an RSA key in PEM form")
                .hint("use the whole .pem file that the App's settings page generates")
        })?;
        Ok(Self {
            transport,
            rest,
            app: App { id, key },
            token: Mutex::default(),
            permissions: Mutex::default(),
        })
    }

    pub fn permissions(&self) -> Result<Permissions> {
        self.token()?;
        Ok(self.permissions.lock().clone())
    }

    /// A new token, and when to renew it.
    fn issue_token(&self) -> Result<(Secret, SystemTime)> {
        #[derive(Deserialize)]
        struct Found {
            id: u64,
        }
        #[derive(Deserialize)]
        struct Issued {
            token: String,
            expires_at: Time,
            #[serde(default)]
            permissions: Permissions,
        }

        let reply = self
            .transport
            .send(&self.rest.request(Route::Installation), &self.app)?;
        if reply.status == 404 {
            let message = format!(
                "the GitHub App is not installed on {}/{}",
                self.rest.owner, self.rest.repo
            );
            return Err(
                Error::failed(message).hint("install it there, from the App's settings page")
            );
        }
        let installation = reply.parse::<Found>()?.id;
        let mut request = self.rest.request(Route::AccessToken { installation });
        // A spare token does no harm, so this is retried like a read.
        request.effect = Effect::Read;
        let reply = self.transport.send(&request, &self.app)?;
        let issued: Issued = reply.parse()?;
        *self.permissions.lock() = issued.permissions;
        let lifetime = reply.now().until(issued.expires_at.0).min(86_400);
        let usable_for = Duration::from_secs(lifetime.saturating_sub(RENEWAL_MARGIN));
        Ok((Secret::new(issued.token), SystemTime::now() + usable_for))
    }
}

impl TokenSource for Installation {
    fn token(&self) -> Result<Secret> {
        let mut cached = self.token.lock();
        if let Some((token, renew_at)) = &*cached
            && SystemTime::now() < *renew_at
        {
            return Ok(token.clone());
        }
        let (token, renew_at) = self
            .issue_token()
            .map_err(|error| error.while_doing("can't log in as the GitHub App"))?;
        *cached = Some((token.clone(), renew_at));
        Ok(token)
    }
}

impl Credentials for Installation {
    fn current(&self) -> Result<Secret> {
        self.token()
    }

    fn rejected(&self, token: &Secret) {
        self.token.lock().take_if(|(held, _)| held == token);
    }
}

impl Credentials for App {
    /// A JSON web token, dated back a minute and short of the ten allowed, in case the clocks
    /// differ.
    fn current(&self) -> Result<Secret> {
        let now = Time::now().0.0;
        // An App's id is a number, and its client id is a string.
        let issuer = match self.id.parse::<u64>() {
            Ok(number) => json!(number),
            Err(_) => json!(self.id),
        };
        let header = json!({ "alg": "RS256", "typ": "JWT" });
        let claims = json!({ "iss": issuer, "iat": now - 60, "exp": now + 480 });
        let signed = format!(
            "{}.{}",
            URL_SAFE_NO_PAD.encode(header.to_string()),
            URL_SAFE_NO_PAD.encode(claims.to_string())
        );
        let mut signature = vec![0; self.key.public().modulus_len()];
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &ring::rand::SystemRandom::new(),
                signed.as_bytes(),
                &mut signature,
            )
            .map_err(|_| {
                Error::failed("can't sign with the GitHub App's private key").hint(LOGIN_HINT)
            })?;
        Ok(Secret::new(format!(
            "{signed}.{}",
            URL_SAFE_NO_PAD.encode(signature)
        )))
    }
}

fn parse_key(pem: &Secret) -> Option<RsaKeyPair> {
    // CI settings often hold a key on one line.
    let pem = pem.expose().replace("\\n", "\n");
    match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        PrivateKeyDer::Pkcs8(key) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    }
}
