//! HTTP as every hosted service needs it: reads are retried, writes are paced and never repeated blindly, and rate
//! limits are waited out.

mod limits;
mod reply;
mod wire;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::{HeaderValue, Method, header};
use qrspi_model::{Error, ErrorKind, Event, Result, Secret, TokenSource};
use serde_json::Value;
use url::{Host, Url};

use crate::Network;
use limits::Allowances;
pub(crate) use reply::Reply;
use wire::{Broken, Wire};

const READ_RETRIES: u32 = 2;
const LIMIT_RETRIES: u32 = 5;
const MOST_REDIRECTS: usize = 5;
pub(crate) const ACCESS_HINT: &str = "give the account, and its token, write access to the repository's contents and \
                                      pull requests, and read access to its checks; `qrspi doctor` tests this";
pub(crate) const UNKNOWN_OUTCOME_HINT: &str =
    "it may have taken effect; the next run looks before it writes again";

/// What a request does, which decides whether it may be sent twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    /// A read that its caller makes smaller if it is too heavy. It is not retried, and a timeout is a 504 reply.
    Batch,
    Write,
}

/// One call of an API.
pub(crate) struct Request {
    pub method: Method,
    pub url: String,
    pub body: Option<Value>,
    pub effect: Effect,
    /// Keeps only so many bytes of the reply's end.
    pub tail: Option<usize>,
}

impl Request {
    /// A REST call: a read if it is a GET, and else a write.
    pub fn new(method: Method, url: String, body: Option<Value>) -> Self {
        let effect = if method == Method::GET {
            Effect::Read
        } else {
            Effect::Write
        };
        Self {
            method,
            url,
            body,
            effect,
            tail: None,
        }
    }
}

/// How requests are signed.
pub(crate) trait Credentials: Send + Sync {
    /// The token to send now.
    fn current(&self) -> Result<Secret>;

    /// What goes before the token in the `Authorization` header.
    fn prefix(&self) -> &'static str {
        "Bearer "
    }

    /// Hears that the server turned `token` down.
    fn rejected(&self, _token: &Secret) {}
}

impl Credentials for Arc<dyn TokenSource> {
    fn current(&self) -> Result<Secret> {
        self.token()
    }
}

/// How a service is named in messages.
#[derive(Clone, Copy)]
pub(crate) struct Service {
    pub name: &'static str,
    /// What to do about a token that it turns down.
    pub login_hint: &'static str,
}

/// The connection to one service, shared by every thread.
pub(crate) struct Transport {
    wire: Wire,
    service: Service,
    network: Network,
    pause: Duration,
    /// When the last write ended. It is held through a write, so that they go one at a time.
    last_write: Mutex<Option<Instant>>,
    /// The end of the rate limit that some thread is waiting out.
    held_until: Mutex<Instant>,
    allowances: Mutex<Allowances>,
}

impl Transport {
    pub fn new(service: Service, server: &Url, network: Network) -> Result<Self> {
        let is_loopback = match server.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        Ok(Self {
            wire: Wire::new(&network)?,
            service,
            pause: network
                .pause
                .unwrap_or(Duration::from_secs(u64::from(!is_loopback))),
            network,
            last_write: Mutex::default(),
            held_until: Mutex::new(Instant::now()),
            allowances: Mutex::default(),
        })
    }

    /// The last known share, from 0 to 1, that is left of the scarcest allowance.
    pub fn remaining_share(&self) -> Option<f64> {
        lock(&self.allowances).lowest()
    }

    pub fn warn(&self, detail: String) {
        (self.network.events)(Event::Warning {
            ticket: None,
            detail,
        });
    }

    /// Waits, unless the run is cancelled.
    pub fn sleep(&self, time: Duration) -> Result<()> {
        self.sleep_until(Instant::now() + time)
    }

    /// Waits before a try that follows `earlier` failed ones: a quarter of a second at first, and two at most.
    pub fn back_off(&self, earlier: u32) -> Result<()> {
        self.sleep(Duration::from_millis(250 << earlier.min(3)))
    }

    fn sleep_until(&self, end: Instant) -> Result<()> {
        loop {
            self.network.cancel.check()?;
            match end.checked_duration_since(Instant::now()) {
                Some(left) => std::thread::sleep(left.min(wire::TICK)),
                None => return Ok(()),
            }
        }
    }

    /// Sends `request`. A refused login, a long rate limit and a server's failure are errors; the caller judges any
    /// other reply.
    pub fn send(&self, request: &Request, credentials: &dyn Credentials) -> Result<Reply> {
        let name = self.service.name;
        let mut failures = 0;
        let mut limits = 0;
        let mut waited = Duration::ZERO;
        let mut renewed = false;
        loop {
            let held_until = *lock(&self.held_until);
            self.sleep_until(held_until)?;
            let token = credentials.current()?;
            let failure = match self.paced(request, credentials.prefix(), &token)? {
                Ok(reply) => {
                    lock(&self.allowances).note(&reply);
                    if let Some(wait) = limits::wait(&reply, limits) {
                        limits = limits + 1;
                        waited = waited + wait;
                        self.hold(
                            &reply,
                            wait,
                            limits <= LIMIT_RETRIES && waited <= self.network.longest_wait,
                        )?;
                        continue;
                    }
                    if reply.status == 401 {
                        credentials.rejected(&token);
                        if !std::mem::replace(&mut renewed, true) && credentials.current()? != token
                        {
                            continue;
                        }
                        let error = Error::failed(format!("{name} did not accept the token"));
                        return Err(error.because(reply.words()).hint(self.service.login_hint));
                    }
                    if reply.status < 500 || request.effect == Effect::Batch {
                        return Ok(reply);
                    }
                    reply.error()
                }
                Err(Broken::Lost(_)) if request.effect == Effect::Batch => {
                    let mut timeout = http::Response::new(Vec::new());
                    *timeout.status_mut() = http::StatusCode::GATEWAY_TIMEOUT;
                    return Ok(Reply::new(timeout, name, token));
                }
                Err(Broken::Lost(why)) => {
                    Error::new(ErrorKind::Transient, format!("{name} did not answer"))
                        .because(why)
                        .hint("try again")
                }
                Err(Broken::Unreachable(why)) => {
                    let server =
                        Url::parse(&request.url).map(|url| url.origin().ascii_serialization());
                    let message = format!("can't reach {name} at {}", server.unwrap_or_default());
                    let hint =
                        "check the server's address, the network and any proxy, then try again";
                    let error = Error::new(ErrorKind::Transient, message)
                        .because(why)
                        .hint(hint);
                    if request.effect == Effect::Write {
                        return Err(error);
                    }
                    error
                }
            };
            if request.effect == Effect::Write {
                return Err(failure.hint(UNKNOWN_OUTCOME_HINT));
            } else if failures == READ_RETRIES {
                return Err(failure);
            }
            self.back_off(failures)?;
            failures += 1;
        }
    }

    /// Holds every thread's requests for `wait`, if that `is_bearable`.
    fn hold(&self, reply: &Reply, wait: Duration, is_bearable: bool) -> Result<()> {
        let limit = format!("{}'s rate limit was reached", self.service.name);
        let time = match wait.as_secs() {
            seconds @ ..120 => format!("{seconds} s"),
            seconds => format!("{} min", seconds.div_ceil(60)),
        };
        if !is_bearable {
            let message = format!("{limit}; try again in {time}");
            let hint = "run the same command then; it carries on where it stopped";
            return Err(Error::new(ErrorKind::Transient, message)
                .because(reply.words())
                .hint(hint));
        }
        self.warn(format!("{limit}; waiting {time}"));
        let mut held_until = lock(&self.held_until);
        *held_until = (Instant::now() + wait).max(*held_until);
        Ok(())
    }

    fn paced(
        &self,
        request: &Request,
        prefix: &str,
        token: &Secret,
    ) -> Result<Result<Reply, Broken>> {
        if request.effect != Effect::Write {
            return self.follow(request, prefix, token);
        }
        let mut last_write = lock(&self.last_write);
        self.sleep(last_write.map_or(Duration::ZERO, |last| {
            self.pause.saturating_sub(last.elapsed())
        }))?;
        let reply = self.follow(request, prefix, token);
        *last_write = Some(Instant::now());
        reply
    }

    /// Sends `request` once, following its redirects. The token goes only to the server that was first asked.
    fn follow(
        &self,
        request: &Request,
        prefix: &str,
        token: &Secret,
    ) -> Result<Result<Reply, Broken>> {
        let token = Secret::new(token.expose().trim());
        let login = HeaderValue::from_str(&format!("{prefix}{}", token.expose()))
            .ok()
            .filter(|_| !token.expose().is_empty());
        let mut login = login.ok_or_else(|| {
            Error::usage(format!(
                "the token for {} is empty or malformed",
                self.service.name
            ))
            .hint(self.service.login_hint)
        })?;
        login.set_sensitive(true);
        let malformed = || Error::failed(format!("can't form a request to {}", self.service.name));
        let mut url = Url::parse(&request.url).map_err(|_| malformed())?;
        let home = url.origin();
        let cancel = (request.effect != Effect::Write).then_some(&self.network.cancel);
        for _ in 0..=MOST_REDIRECTS {
            let mut builder = http::Request::builder()
                .method(&request.method)
                .uri(url.as_str())
                .header(
                    header::USER_AGENT,
                    concat!("qrspi/", env!("CARGO_PKG_VERSION")),
                );
            if url.origin() == home {
                builder = builder
                    .header(header::AUTHORIZATION, &login)
                    .header(header::ACCEPT, "application/json");
            }
            let body = request
                .body
                .as_ref()
                .map(Value::to_string)
                .unwrap_or_default();
            if request.method != Method::GET {
                builder = builder.header(header::CONTENT_TYPE, "application/json");
                builder = builder.header(header::CONTENT_LENGTH, body.len());
            }
            let reply = match self.wire.exchange(
                builder.body(body).map_err(|_| malformed())?,
                request.tail,
                cancel,
            )? {
                Ok(response) => Reply::new(response, self.service.name, token.clone()),
                Err(broken) => return Ok(Err(broken)),
            };
            // Only 307 and 308 promise that a write was not made, and it is never taken to another server.
            let next = reply
                .header("location")
                .and_then(|location| url.join(location).ok());
            let may_follow = |next: &Url| match reply.status {
                301..=303 => request.method == Method::GET,
                307 | 308 => request.method == Method::GET || next.origin() == home,
                _ => false,
            };
            match next.filter(may_follow) {
                Some(next) => url = next,
                None => return Ok(Ok(reply)),
            }
        }
        Err(
            Error::failed(format!("{} redirects without end", self.service.name))
                .hint("check the server's address"),
        )
    }
}

/// Locks `mutex`, whose value is whole even if a thread panicked while holding it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
