//! The rules for sending: reads are retried, writes are paced and never repeated blindly, and rate
//! limits are waited out.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use qrspi_model::{Cancel, Error, ErrorKind, Result, Secret};
use reqwest::Method;
use reqwest::header::{self, HeaderValue};
use url::{Host, Url};

use super::api::{Api, Credentials};
use super::client::{Client, Response};
use super::error::{HttpError, UNKNOWN_OUTCOME_HINT};
use super::limits::{self, Allowance, Allowances};
use super::network::Network;
use super::reply::Reply;
use super::request::{Effect, Keep, Request};

const READ_RETRIES: u32 = 2;
const LIMIT_RETRIES: u32 = 5;
const MAX_REDIRECTS: usize = 5;

/// The connection to one service, shared by every thread.
pub(crate) struct Transport {
    client: Client,
    api: Api,
    network: Network,
    /// The least time between two writes.
    pause: Duration,
    /// When the last write ended. It is held through a write, so that they go one at a time.
    last_write: Mutex<Option<Instant>>,
    /// The end of the rate limit that some thread is waiting out.
    limited_until: Mutex<Instant>,
    allowances: Mutex<Allowances>,
}

/// The rate limits that one request has met so far.
#[derive(Default)]
struct LimitsMet {
    count: u32,
    total_wait: Duration,
}

/// A token, and the `Authorization` header that carries it.
struct Login {
    token: Secret,
    header: HeaderValue,
}

impl Transport {
    pub fn new(api: Api, server: &Url, network: Network) -> Result<Self> {
        let default_pause = if is_loopback(server) {
            Duration::ZERO
        } else {
            Duration::from_secs(1)
        };
        Ok(Self {
            client: Client::new(&network)?,
            api,
            pause: network.pause.unwrap_or(default_pause),
            network,
            last_write: Mutex::default(),
            limited_until: Mutex::new(Instant::now()),
            allowances: Mutex::default(),
        })
    }

    /// The last known share, from 0 to 1, that is left of the scarcest allowance.
    pub fn remaining_share(&self) -> Option<f64> {
        self.allowances.lock().lowest_share()
    }

    pub fn warn(&self, warning: String) {
        (self.network.warn)(warning);
    }

    /// Fails if the run has been cancelled.
    pub fn check_cancelled(&self) -> Result<()> {
        self.network.cancel.check()
    }

    /// Waits before a try that follows `earlier` failed ones: a quarter of a second at first, and
    /// two at most.
    pub fn back_off(&self, earlier: u32) -> Result<()> {
        self.network
            .cancel
            .sleep(Duration::from_millis(250 << earlier.min(3)))
    }

    fn sleep_until(&self, end: Instant) -> Result<()> {
        self.network
            .cancel
            .sleep(end.saturating_duration_since(Instant::now()))
    }

    /// Sends `request`. A refused login, a long rate limit and a server's failure are errors; the
    /// caller judges any other reply.
    pub fn send(&self, request: &Request, credentials: &dyn Credentials) -> Result<Reply> {
        let url = self.url_of(request)?;
        // A query string may hold a secret, so only the path is traced.
        let span = tracing::debug_span!(
            "request",
            service = self.api.name,
            method = %request.method,
            path = url.path(),
        );
        span.in_scope(|| self.send_with_retries(request, &url, credentials))
    }

    /// Reads `url` once, as a stranger would. `None` if no reply comes.
    pub fn get_without_login(&self, url: &str) -> Result<Option<Reply>> {
        let request = Request::new(Method::GET, url.into(), None);
        let url = self.url_of(&request)?;
        Ok(self
            .follow_redirects(&request, &url, None, &self.network.cancel)?
            .ok())
    }

    /// Reads the file at `url` once, as far as just over `limit` bytes.
    pub fn download(
        &self,
        url: &Url,
        credentials: Option<&dyn Credentials>,
        limit: usize,
    ) -> Result<Reply> {
        let request = Request {
            keep: Keep::JustOver(limit),
            ..Request::new(Method::GET, url.to_string(), None)
        };
        let log_in = |it: &dyn Credentials| self.login(it.prefix(), &it.current()?);
        let login = credentials.map(log_in).transpose()?;
        self.follow_redirects(&request, url, login.as_ref(), &self.network.cancel)?
            .map_err(|error| self.network_failure(url, error))
    }

    fn url_of(&self, request: &Request) -> Result<Url> {
        Url::parse(&request.url)
            .map_err(|_| Error::failed(format!("can't form a request to {}", self.api.name)))
    }

    fn send_with_retries(
        &self,
        request: &Request,
        url: &Url,
        credentials: &dyn Credentials,
    ) -> Result<Reply> {
        let mut failures = 0;
        let mut limits_met = LimitsMet::default();
        let mut has_renewed_token = false;
        loop {
            let limited_until = *self.limited_until.lock();
            self.sleep_until(limited_until)?;
            let token = credentials.current()?;
            let login = self.login(credentials.prefix(), &token)?;

            let failure = match self.send_paced(request, url, &login)? {
                Ok(reply) => {
                    if self.handle_rate_limit(&reply, &mut limits_met)? {
                        continue;
                    }
                    if reply.status == 401 {
                        credentials.rejected(&token);
                        if has_renewed_token || credentials.current()? == token {
                            return Err(self.token_refused(&reply));
                        }
                        has_renewed_token = true;
                        continue;
                    }
                    if reply.status < 500 || request.effect == Effect::Batch {
                        return Ok(reply);
                    }
                    reply.error()
                }
                Err(HttpError::NoReply(_)) if request.effect == Effect::Batch => {
                    let timeout = Response {
                        status: 504,
                        ..Response::default()
                    };
                    return Ok(Reply::new(timeout, self.api.name, Some(login.token)));
                }
                // Nothing was sent, so the outcome of this write is known.
                Err(error @ HttpError::Unreachable(_)) if request.effect == Effect::Write => {
                    return Err(self.network_failure(url, error));
                }
                Err(error) => self.network_failure(url, error),
            };

            if request.effect == Effect::Write {
                return Err(failure.hint(UNKNOWN_OUTCOME_HINT));
            }
            if failures == READ_RETRIES || !failure.is_retryable() {
                return Err(failure);
            }
            self.back_off(failures)?;
            failures += 1;
        }
    }

    /// Records the allowances that `reply` shows, and says whether a rate limit refused the
    /// request.
    ///
    /// If one did, every thread's requests are held until it ends. It is an error if that would
    /// take too long.
    fn handle_rate_limit(&self, reply: &Reply, met: &mut LimitsMet) -> Result<bool> {
        let allowances = (self.api.allowances)(reply);
        for allowance in allowances.iter().chain(&Allowance::usual(reply)) {
            self.allowances.lock().record(allowance);
        }
        if !limits::is_limited(reply, (self.api.reports_rate_limit)(reply)) {
            return Ok(false);
        }

        let wait = limits::time_to_wait(reply, &allowances, met.count);
        met.count += 1;
        met.total_wait += wait;
        let reached = format!("{}'s rate limit was reached", self.api.name);
        let time = match wait.as_secs() {
            seconds @ ..120 => format!("{seconds} s"),
            seconds => format!("{} min", seconds.div_ceil(60)),
        };
        if met.count > LIMIT_RETRIES || met.total_wait > self.network.longest_wait {
            return Err(Error::new(
                ErrorKind::Transient,
                format!("{reached}; try again in {time}"),
            )
            .because(reply.message())
            .with_source(HttpError::RateLimited { retry_after: wait })
            .hint("run the same command then; it carries on where it stopped"));
        }
        self.warn(format!("{reached}; waiting {time}"));
        let mut limited_until = self.limited_until.lock();
        *limited_until = (Instant::now() + wait).max(*limited_until);
        Ok(true)
    }

    /// Sends `request` once. A write first waits for its turn, and for the pause after the last.
    fn send_paced(
        &self,
        request: &Request,
        url: &Url,
        login: &Login,
    ) -> Result<Result<Reply, HttpError>> {
        if request.effect != Effect::Write {
            return self.follow_redirects(request, url, Some(login), &self.network.cancel);
        }
        let mut last_write = self.last_write.lock();
        if let Some(ended) = *last_write {
            self.sleep_until(ended + self.pause)?;
        }
        // A write is seen to its end even if the run is cancelled, so that its outcome is known.
        let reply = self.follow_redirects(request, url, Some(login), &Cancel::default());
        *last_write = Some(Instant::now());
        reply
    }

    /// Sends `request` to `first_url`, and on to wherever that redirects. The token goes only to
    /// the first server.
    fn follow_redirects(
        &self,
        request: &Request,
        first_url: &Url,
        login: Option<&Login>,
        cancel: &Cancel,
    ) -> Result<Result<Reply, HttpError>> {
        let is_first_server = |url: &Url| url.origin() == first_url.origin();
        let mut url = first_url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let outgoing = self.build(request, &url, login.filter(|_| is_first_server(&url)));
            let started = Instant::now();
            let result = self.client.send(outgoing, request.keep, cancel)?;
            let elapsed = started.elapsed();
            let reply = match result {
                Ok(response) => {
                    Reply::new(response, self.api.name, login.map(|it| it.token.clone()))
                }
                Err(error) => {
                    tracing::debug!(?elapsed, %error, "failed");
                    return Ok(Err(error));
                }
            };
            tracing::debug!(status = reply.status, ?elapsed, "answered");

            let location = reply.header("location");
            let Some(next) = location.and_then(|location| url.join(location).ok()) else {
                return Ok(Ok(reply));
            };
            // Only 307 and 308 promise that a write was not made, and it is never taken to another
            // server.
            let may_follow = match reply.status {
                301..=303 => request.method == Method::GET,
                307 | 308 => request.method == Method::GET || is_first_server(&next),
                _ => false,
            };
            if !may_follow {
                return Ok(Ok(reply));
            }
            url = next;
        }
        Err(
            Error::failed(format!("{} redirects without end", self.api.name))
                .hint("check the server's address"),
        )
    }

    fn build(&self, request: &Request, url: &Url, login: Option<&Login>) -> reqwest::Request {
        let json = HeaderValue::from_static("application/json");
        let mut outgoing = reqwest::Request::new(request.method.clone(), url.clone());
        let headers = outgoing.headers_mut();
        if let Some(login) = login {
            headers.insert(header::AUTHORIZATION, login.header.clone());
            if !matches!(request.keep, Keep::JustOver(_)) {
                headers.insert(header::ACCEPT, json.clone());
            }
            for &(name, value) in self.api.headers {
                headers.insert(name, HeaderValue::from_static(value));
            }
        }
        if request.method != Method::GET {
            let body = request
                .body
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default();
            headers.insert(header::CONTENT_TYPE, json);
            headers.insert(header::CONTENT_LENGTH, body.len().into());
            *outgoing.body_mut() = Some(body.into());
        }
        outgoing
    }

    fn login(&self, prefix: &str, token: &Secret) -> Result<Login> {
        let token = token.expose().trim();
        match HeaderValue::from_str(&format!("{prefix}{token}")) {
            Ok(mut header) if !token.is_empty() => {
                header.set_sensitive(true);
                Ok(Login {
                    token: Secret::new(token),
                    header,
                })
            }
            _ => {
                let message = format!("the token for {} is empty or malformed", self.api.name);
                Err(Error::usage(message).hint(self.api.login_hint))
            }
        }
    }

    fn token_refused(&self, reply: &Reply) -> Error {
        Error::failed(format!("{} did not accept the token", self.api.name))
            .because(reply.message())
            .with_source(HttpError::Status(reply.status))
            .hint(self.api.login_hint)
    }

    fn network_failure(&self, url: &Url, cause: HttpError) -> Error {
        let name = self.api.name;
        let server = url.origin().ascii_serialization();
        let error = if cause.root_cause().contains("invalid peer certificate") {
            Error::failed(format!("can't trust {name} at {server}")).hint(
                "if the server has a private authority, set SSL_CERT_FILE to a file with its \
                 certificate",
            )
        } else if matches!(cause, HttpError::Unreachable(_)) {
            Error::new(
                ErrorKind::Transient,
                format!("can't reach {name} at {server}"),
            )
            .hint("check the server's address, the network and any proxy, then try again")
        } else {
            Error::new(ErrorKind::Transient, format!("{name} did not answer")).hint("try again")
        };
        error.because(cause.root_cause()).with_source(cause)
    }
}

fn is_loopback(server: &Url) -> bool {
    match server.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
