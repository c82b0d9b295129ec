//! Why a request got no answer. No text quotes an address, which may hold a secret.

use std::error::Error;
use std::io;

use http::StatusCode;
use rustls::CertificateError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}. Check the address and the network")]
    Connection(String),
    #[error("the way through the proxy failed: {0}. Check HTTP_PROXY, HTTPS_PROXY and NO_PROXY")]
    Proxy(String),
    #[error("{0} is not the address of an http, https or socks5 proxy")]
    BadProxy(&'static str),
    #[error("it did not answer in time. Check the address and the network")]
    TimedOut,
    #[error("its answer was cut off. Check the server and the network")]
    Cut,
    #[error("its answer is larger than the limit of {} MiB", .0 >> 20)]
    TooLarge(u64),
    #[error("its certificate {0}")]
    Certificate(&'static str),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("the header {0} would hold a character that it cannot")]
    Header(&'static str),
    #[error("its redirects do not end. Check the address")]
    EndlessRedirects,
    #[error("it redirects to something that is no http or https address")]
    BadRedirect,
    #[error(
        "it redirects with {0}, which would turn a write into a read. Use the address that it redirects to"
    )]
    RedirectedWrite(StatusCode),
}

impl Failure {
    /// `otherwise` takes the innermost cause, which is from the kernel, the resolver or hyper.
    pub(super) fn caused_by(error: &(dyn Error + 'static), otherwise: fn(String) -> Self) -> Self {
        if let Some(error) = error.downcast_ref::<rustls::Error>() {
            return Self::of_tls(error);
        }
        // The `source` of an I/O error skips the error that it wraps.
        let wrapped = error.downcast_ref().and_then(io::Error::get_ref);
        match wrapped.map(|it| it as &dyn Error).or(error.source()) {
            Some(cause) => Self::caused_by(cause, otherwise),
            None => otherwise(error.to_string()),
        }
    }

    fn of_tls(error: &rustls::Error) -> Self {
        use CertificateError::*;
        match error {
            rustls::Error::InvalidCertificate(error) => Self::Certificate(match error {
                Expired | ExpiredContext { .. } => "has expired",
                NotValidYet | NotValidYetContext { .. } => "is not valid yet",
                NotValidForName | NotValidForNameContext { .. } => "is for another name",
                _ => {
                    "is not from a trusted authority. Name that in \
                     TF_HTTP_CLIENT_CA_CERTIFICATE_PEM, AWS_CA_BUNDLE or SSL_CERT_FILE"
                }
            }),
            rustls::Error::AlertReceived(alert) => Self::Tls(format!(
                "the server ended it with {alert:?}. Check whether it wants a client certificate"
            )),
            other => Self::Tls(other.to_string()),
        }
    }

    pub(super) fn is_temporary(&self) -> bool {
        matches!(self, Self::Connection(_) | Self::Proxy(_) | Self::Cut)
    }
}
