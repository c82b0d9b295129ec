//! The one HTTP client, for states, locks, alerts and sign-ins. It behaves as Go's does in OpenTofu.

mod address;
mod exchange;
mod failure;
mod proxy;
mod retry;
mod tls;

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use crate::Environment;
use crate::text::Packer;
pub use address::Address;
pub use failure::Failure;
pub(crate) use proxy::Proxies;
pub(crate) use retry::Retries;
pub use retry::retry_after;
pub(crate) use tls::Tls;

const MAX_REDIRECTS: usize = 10;

pub type Response = http::Response<Vec<u8>>;

#[derive(Clone)]
pub struct Client {
    pub(crate) proxies: Proxies,
    pub(crate) tls: Tls,
    pub(crate) retries: Retries,
    pub(crate) follows_redirects: bool,
    /// For a request, with all its redirects and retries.
    pub(crate) timeout: Duration,
    /// The limit of a successful answer's body. Without one, the body is not read.
    pub(crate) max_bytes: Option<u64>,
}

#[derive(Clone)]
pub struct Request {
    pub(crate) method: Method,
    pub(crate) address: Address,
    /// Those that are marked as sensitive follow no redirect to another host.
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Client {
    /// A client that tries once, and reads no more of an answer than its head.
    pub fn new(environment: &Environment, timeout: Duration) -> Self {
        Self {
            proxies: Proxies::of(environment),
            tls: Tls::of(environment),
            retries: Retries::default(),
            follows_redirects: true,
            timeout,
            max_bytes: None,
        }
    }

    /// A redirect could take an alert to someone else.
    pub fn without_redirects(self) -> Self {
        Self {
            follows_redirects: false,
            ..self
        }
    }

    pub fn reading_up_to(self, max_bytes: u64) -> Self {
        Self {
            max_bytes: Some(max_bytes),
            ..self
        }
    }

    /// Blocks until there is an answer, whatever its status.
    pub fn send(&self, request: &Request) -> Result<Response, Failure> {
        self.send_into(request, None)
    }

    /// With a `packer`, the body of a successful answer goes there instead.
    pub(crate) fn send_into(
        &self,
        request: &Request,
        mut packer: Option<&mut Packer>,
    ) -> Result<Response, Failure> {
        let deadline = Instant::now() + self.timeout;
        let mut retried = 0;
        loop {
            let outcome = self.follow_redirects(request.clone(), deadline, packer.as_deref_mut());
            match self.retries.pause(retried, &outcome) {
                Some(pause) if Instant::now() + pause < deadline => std::thread::sleep(pause),
                _ => return outcome,
            }
            retried += 1;
        }
    }

    fn follow_redirects(
        &self,
        mut request: Request,
        deadline: Instant,
        mut packer: Option<&mut Packer>,
    ) -> Result<Response, Failure> {
        for _ in 0..MAX_REDIRECTS {
            let response = exchange::run(self, &request, deadline, packer.as_deref_mut())?;
            let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
            match response.headers().get(LOCATION) {
                Some(location) if is_redirect && self.follows_redirects => {
                    request.redirect(response.status(), location)?;
                }
                _ => return Ok(response),
            }
        }
        Err(Failure::EndlessRedirects)
    }
}

impl Request {
    pub fn new(method: Method, address: &Address) -> Self {
        let mut request = Self {
            method,
            address: address.clone(),
            headers: HeaderMap::new(),
            body: Bytes::new(),
        };
        request.take_login_from_address();
        request
    }

    /// Unless the request has one already.
    fn take_login_from_address(&mut self) {
        if let Some((user, password)) = self.address.login() {
            let login = basic_login(&user, &password);
            self.headers.entry(AUTHORIZATION).or_insert(login);
        }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Result<Self, Failure> {
        let value = HeaderValue::from_str(value).map_err(|_| Failure::Header(name))?;
        self.headers.insert(HeaderName::from_static(name), value);
        Ok(self)
    }

    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers.extend(headers);
        self
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }

    fn redirect(&mut self, status: StatusCode, location: &HeaderValue) -> Result<(), Failure> {
        // Go would go on with a GET, whose success says nothing of the write.
        if self.method != Method::GET && !matches!(status.as_u16(), 307 | 308) {
            return Err(Failure::RedirectedWrite(status));
        }
        let next = self
            .address
            .join(&String::from_utf8_lossy(location.as_bytes()))
            .ok_or(Failure::BadRedirect)?;
        if !self.address.shares_credentials_with(&next) {
            let public = self.headers.iter().filter(|(_, it)| !it.is_sensitive());
            self.headers = public
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
        }
        self.address = next;
        self.take_login_from_address();
        Ok(())
    }
}

/// Headers that a user chose, and whose values may be secrets. An error names the one that cannot be sent.
pub fn secret_headers<'a>(
    headers: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> Result<HeaderMap, String> {
    const OWN: [&str; 5] = [
        "connection",
        "content-length",
        "content-type",
        "host",
        "transfer-encoding",
    ];
    let header = |(name, value): (&String, &String)| {
        let parsed = name
            .parse::<HeaderName>()
            .map_err(|_| format!("{name:?} cannot be the name of a header"))?;
        if OWN.contains(&parsed.as_str()) || parsed.as_str().starts_with("webhook-") {
            return Err(format!("muster sets the header {name} itself"));
        }
        let mut value = HeaderValue::from_str(value.trim())
            .map_err(|_| format!("the header {name} may hold only printable ASCII, on one line"))?;
        value.set_sensitive(true);
        Ok((parsed, value))
    };
    headers.into_iter().map(header).collect()
}

pub(crate) fn basic_login(user: &[u8], password: &[u8]) -> HeaderValue {
    let encoded = BASE64_STANDARD.encode([user, password].join(&b':'));
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).expect("only ASCII");
    value.set_sensitive(true);
    value
}
