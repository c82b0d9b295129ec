//! A state in S3-compatible storage, read with the variables of AWS's own tools.

use std::time::Duration;

use crate::error::USE_COMMAND;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};

use super::Environment;
use super::http::{TIMEOUT, body, http_agent, retrying};
use crate::error::Problem;

pub(super) fn get(bucket: &str, key: &str, environment: &Environment) -> Result<Vec<u8>, Problem> {
    let region = environment
        .first(&["AWS_REGION", "AWS_DEFAULT_REGION"])
        .unwrap_or_else(|| "us-east-1".into());
    let endpoint =
        environment.first(&["AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL"]);
    let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
    let bucket = endpoint
        .parse()
        .ok()
        .and_then(|url| Bucket::new(url, UrlStyle::Path, bucket.to_owned(), region).ok());
    let bucket = bucket.ok_or_else(|| {
        Problem::Other(
            "has no valid endpoint. Set AWS_ENDPOINT_URL_S3 to an http or https address, or check AWS_REGION".into(),
        )
    })?;
    let credentials = environment
        .get("AWS_ACCESS_KEY_ID")
        .zip(environment.get("AWS_SECRET_ACCESS_KEY"));
    let credentials = credentials.map(|(id, secret)| match environment.get("AWS_SESSION_TOKEN") {
        Some(token) => Credentials::new_with_token(id, secret, token),
        None => Credentials::new(id, secret),
    });

    let url = bucket
        .get_object(credentials.as_ref(), key)
        .sign(Duration::from_secs(900));
    let agent = http_agent(TIMEOUT);
    let response = retrying(|| agent.get(url.as_str()).call())?;
    let status = response.status();
    let content = body(response)?;
    let advice = match status.as_u16() {
        200 => return Ok(content),
        404 => "Check the bucket and the key".into(),
        301 | 307 | 400 => "Check AWS_REGION and AWS_ENDPOINT_URL_S3".into(),
        _ if credentials.is_some() => {
            "Check that AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY may read it".into()
        }
        _ => format!(
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; muster reads no profile or role. Or: {USE_COMMAND}"
        ),
    };
    let content = String::from_utf8_lossy(&content);
    let code = content
        .split_once("<Code>")
        .and_then(|(_, rest)| rest.split_once('<'))
        .map(|(code, _)| code);
    let code = code
        .map(|code| format!(" ({code:.60})"))
        .unwrap_or_default();
    let refusal =
        |code: &str| format!("cannot be fetched: the server answered {status}{code}. {advice}");
    Err(Problem::Foreign {
        plain: refusal(""),
        quoting: refusal(&code),
    })
}
