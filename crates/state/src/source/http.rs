//! OpenTofu's `http` backend, set up by the same `TF_HTTP_*` variables.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use http::{Method, StatusCode};

use super::lock::{Attempt, LockInfo};
use crate::Environment;
use crate::error::Problem;
use crate::http::{Address, Client, Failure, Request, Response, Retries, basic_login};
use crate::text::{MAX_BYTES, Packer, Text};

pub(super) const TIMEOUT: Duration = Duration::from_secs(600);

pub(super) fn without_secrets(address: &str) -> String {
    match address.parse::<Address>() {
        Ok(address) => address.to_string(),
        Err(_) => "the HTTP backend".into(),
    }
}

pub(super) struct Backend {
    address: Address,
    environment: Environment,
    client: Client,
}

impl Backend {
    pub(super) fn new(address: &str, environment: &Environment) -> Result<Self, Problem> {
        let number = |name: &str, default: u32| match environment.get(name) {
            Some(text) => text
                .parse()
                .map_err(|_| unusable(name, "is no whole number")),
            None => Ok(default),
        };
        let mut client = Client::new(environment, TIMEOUT);
        client.max_bytes = Some(MAX_BYTES);
        client.retries = Retries {
            count: number("TF_HTTP_RETRY_MAX", 2)?,
            first_pause: Duration::from_secs(number("TF_HTTP_RETRY_WAIT_MIN", 1)?.into()),
            longest_pause: Duration::from_secs(number("TF_HTTP_RETRY_WAIT_MAX", 30)?.into()),
        };
        const AUTHORITY: &str = "TF_HTTP_CLIENT_CA_CERTIFICATE_PEM";
        if environment.backend["skip_cert_verification"] == true {
            client.tls.trust_anyone();
        } else if let Some(pem) = environment.get(AUTHORITY) {
            let trusted = client.tls.trust_only(&pem);
            trusted.map_err(|problem| unusable(AUTHORITY, problem))?;
        }
        if let Some(chain) = environment.get("TF_HTTP_CLIENT_CERTIFICATE_PEM") {
            let key = environment.get("TF_HTTP_CLIENT_PRIVATE_KEY_PEM");
            let identified = client.tls.identify(&chain, &key.unwrap_or_default());
            let names = "TF_HTTP_CLIENT_CERTIFICATE_PEM with TF_HTTP_CLIENT_PRIVATE_KEY_PEM";
            identified.map_err(|problem| unusable(names, problem))?;
        }
        Ok(Self {
            address: parse("its address", address)?,
            environment: environment.clone(),
            client,
        })
    }

    /// Byte for byte, for a backup.
    pub(super) fn get(&self) -> Result<Vec<u8>, Problem> {
        self.get_into(None)
    }

    pub(super) fn get_text(&self) -> Result<Text, Problem> {
        let mut packer = Packer::default();
        self.get_into(Some(&mut packer))?;
        packer.finish()
    }

    fn get_into(&self, packer: Option<&mut Packer>) -> Result<Vec<u8>, Problem> {
        let response = self
            .client
            .send_into(&self.request("GET", &self.address)?, packer)?;
        match response.status() {
            StatusCode::OK => Ok(response.into_body()),
            StatusCode::NO_CONTENT | StatusCode::NOT_FOUND => Err(Problem::Other(
                "holds no state. Check the address, which is the backend's `address`".into(),
            )),
            status => Err(refusal("fetched", status, "Check the address")),
        }
    }

    pub(super) fn put(&self, state: &[u8], lock: Option<&LockInfo>) -> Result<(), Problem> {
        let address = match lock {
            Some(lock) => self.address.with_parameter("ID", &lock.id),
            None => Ok(self.address.clone()),
        };
        let address = address.map_err(|problem| unusable("its address", &problem))?;
        let method = self.environment.get("TF_HTTP_UPDATE_METHOD");
        let response = self.send(method.as_deref().unwrap_or("POST"), &address, state)?;
        match response.status() {
            StatusCode::OK | StatusCode::CREATED | StatusCode::NO_CONTENT => Ok(()),
            status => Err(refusal("written", status, "Check TF_HTTP_UPDATE_METHOD")),
        }
    }

    pub(super) fn try_lock(&self, lock: &LockInfo) -> Result<Attempt<()>, Problem> {
        let response = self.send_lock("LOCK", lock)?;
        match response.status() {
            StatusCode::OK => Ok(Attempt::Taken(())),
            StatusCode::CONFLICT | StatusCode::LOCKED => {
                Ok(match LockInfo::parse(response.body()) {
                    // An earlier try got through, and its answer was lost.
                    holder if holder.id == lock.id => Attempt::Taken(()),
                    holder => Attempt::HeldBy(holder),
                })
            }
            status => Err(refusal(
                "locked",
                status,
                "Set TF_HTTP_LOCK_ADDRESS, TF_HTTP_LOCK_METHOD and TF_HTTP_UNLOCK_METHOD as in the backend block, or pass --lock=false if it has no lock",
            )),
        }
    }

    pub(super) fn unlock(&self, lock: &LockInfo) -> Result<(), Problem> {
        match self.send_lock("UNLOCK", lock)?.status() {
            StatusCode::OK => Ok(()),
            status => Err(refusal(
                "unlocked",
                status,
                "Check TF_HTTP_UNLOCK_ADDRESS and TF_HTTP_UNLOCK_METHOD",
            )),
        }
    }

    /// Where OpenTofu would go without a lock, this asks the state's own address: the backend block
    /// may name a lock that muster cannot see.
    fn send_lock(&self, verb: &str, lock: &LockInfo) -> Result<Response, Problem> {
        let address = self
            .environment
            .first(&[&format!("TF_HTTP_{verb}_ADDRESS"), "TF_HTTP_LOCK_ADDRESS"]);
        // A POST or a DELETE that was meant for the lock must never go to the state.
        let method = address
            .as_ref()
            .and_then(|_| self.environment.get(&format!("TF_HTTP_{verb}_METHOD")));
        let address = match address {
            Some(address) => parse("the lock's address", &address)?,
            None => self.address.clone(),
        };
        self.send(method.as_deref().unwrap_or(verb), &address, &lock.to_json())
    }

    fn send(&self, method: &str, address: &Address, content: &[u8]) -> Result<Response, Problem> {
        let digest = BASE64_STANDARD.encode(*md5::compute(content));
        let request = self.request(method, address)?;
        let request = request.header("content-type", "application/json")?;
        let request = request.header("content-md5", &digest)?;
        Ok(self.client.send(&request.body(content.to_vec()))?)
    }

    fn request(&self, method: &str, address: &Address) -> Result<Request, Problem> {
        let method = Method::from_bytes(method.to_ascii_uppercase().as_bytes());
        let method = method.map_err(|_| unusable("a TF_HTTP_*_METHOD", "is no HTTP method"))?;
        let mut request = Request::new(method, address);
        if let Some(user) = self.environment.get("TF_HTTP_USERNAME") {
            let password = self.environment.get("TF_HTTP_PASSWORD").unwrap_or_default();
            let login = basic_login(user.as_bytes(), password.as_bytes());
            request.headers.insert(AUTHORIZATION, login);
        }
        let headers = self.environment.backend["headers"].as_object();
        for (name, value) in headers.into_iter().flatten() {
            let value = HeaderValue::from_str(value.as_str().unwrap_or_default());
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), value) else {
                return Err(unusable(
                    "the backend's `headers`",
                    "has one that is not valid",
                ));
            };
            value.set_sensitive(true);
            request.headers.insert(name, value);
        }
        Ok(request)
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self::Other(format!("cannot be reached: {failure}"))
    }
}

pub(super) fn parse(what: &str, address: &str) -> Result<Address, Problem> {
    let parsed = address.parse();
    parsed.map_err(|problem| unusable(what, &format!("is not valid: {problem}")))
}

pub(super) fn unusable(setting: &str, problem: &str) -> Problem {
    Problem::Other(format!(
        "cannot be reached, since {setting} {problem}. Correct that"
    ))
}

fn refusal(done: &str, status: StatusCode, advice: &str) -> Problem {
    let advice = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "Check TF_HTTP_USERNAME and TF_HTTP_PASSWORD"
        }
        _ if status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED => {
            "Look into the server's log"
        }
        _ => advice,
    };
    Problem::Other(format!(
        "cannot be {done}: the server answered {status}. {advice}"
    ))
}
