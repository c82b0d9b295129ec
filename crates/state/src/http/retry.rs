//! When a request is sent again.

use std::time::{Duration, SystemTime};

use http::StatusCode;
use http::header::RETRY_AFTER;

use super::{Failure, Response};

/// A server that asks for more than this is not waited for.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

/// Each pause is twice the one before.
#[derive(Clone, Default)]
pub(crate) struct Retries {
    pub count: u32,
    pub first_pause: Duration,
    pub longest_pause: Duration,
}

impl Retries {
    /// How long to wait before the next try, if there is to be one.
    pub(super) fn pause(
        &self,
        retried: u32,
        outcome: &Result<Response, Failure>,
    ) -> Option<Duration> {
        let may_pass = match outcome {
            Ok(response) => is_temporary(response.status()),
            Err(failure) => failure.is_temporary(),
        };
        if !may_pass || retried >= self.count {
            return None;
        }
        if let Ok(response) = outcome
            && matches!(response.status().as_u16(), 429 | 503)
            && let Some(asked) = retry_after(response)
        {
            return (asked <= LONGEST_RETRY_AFTER).then_some(asked);
        }
        let doubled = self
            .first_pause
            .saturating_mul(2u32.saturating_pow(retried));
        Some(doubled.min(self.longest_pause))
    }
}

fn is_temporary(status: StatusCode) -> bool {
    status == StatusCode::TOO_MANY_REQUESTS
        || (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
}

/// The pause that a server asks for, in seconds or as a date.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = httpdate::parse_http_date(text).ok()?;
    Some(date.duration_since(SystemTime::now()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_unless_the_server_names_one() {
        let retries = Retries {
            count: 40,
            first_pause: Duration::from_secs(1),
            longest_pause: Duration::from_secs(30),
        };
        for (retried, status, asked, seconds) in [
            (2, 500, "9", Some(4)),
            (39, 507, "", Some(30)),
            (40, 500, "", None),
            (0, 501, "", None),
            (0, 404, "9", None),
            (0, 429, "90", Some(90)),
            (0, 503, "18446744073709551615", None),
            (0, 503, "Sun, 06 Nov 1994 08:49:37 GMT", Some(0)),
            (0, 503, "soon", Some(1)),
        ] {
            let response = http::Response::builder()
                .status(status)
                .header(RETRY_AFTER, asked);
            let pause = retries.pause(retried, &Ok(response.body(Vec::new()).unwrap()));
            assert_eq!(pause, seconds.map(Duration::from_secs), "{status} {asked}");
        }
    }
}
