//! A state in S3-compatible storage.

mod credentials;
mod machine;

use std::net::IpAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_executor::block_on;
use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_v4::{Credential, EMPTY_STRING_SHA256, RequestSigner, SharedConfig};
use reqsign_core::{Context, SignRequest};

use super::http::{TIMEOUT, parse, unusable};
use crate::Environment;
use crate::error::{Problem, USE_COMMAND};
use crate::http::{Address, Client, Request, Response, Retries};
use crate::text::{MAX_BYTES, Packer, Text};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

pub(super) fn get(bucket: &str, key: &str, environment: &Environment) -> Result<Text, Problem> {
    let context = machine::context(environment, &client(environment, None)?);
    let profile = block_on(SharedConfig::new().load(&context)).ok();
    let in_profile = |name: &str| Some(profile.as_ref()?.get(name)?.to_owned());
    let region = environment.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
    let region = region.or_else(|| in_profile("region"));
    let region = region.unwrap_or_else(|| "us-east-1".into());
    let endpoint =
        environment.first(&["AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL"]);
    if endpoint.is_none() && in_profile("services").is_some() {
        let problem = "names `services`, which muster does not read; set AWS_ENDPOINT_URL_S3";
        return Err(unusable("the AWS profile", problem));
    }
    let endpoint = endpoint.or_else(|| in_profile("endpoint_url"));
    let endpoint = endpoint.unwrap_or_else(|| amazon_endpoint(&region, environment));

    let address = object_address(&endpoint, bucket, key, environment)?;
    let mut request = Request::new(Method::GET, &address);
    if let Some(key) = environment.get("AWS_SSE_CUSTOMER_KEY") {
        request = with_customer_key(request, &key)?;
    }
    let credential = credentials::find(&context, environment, &region)?;
    if let Some(credential) = &credential {
        request = request.header("x-amz-content-sha256", EMPTY_STRING_SHA256)?;
        sign(&mut request, &context, &region, credential)?;
    }
    let mut packer = Packer::default();
    let response =
        client(environment, in_profile("ca_bundle"))?.send_into(&request, Some(&mut packer))?;
    if response.status() == 200 {
        return packer.finish();
    }
    Err(refusal(&response, credential.is_some(), environment))
}

fn client(environment: &Environment, profile_bundle: Option<String>) -> Result<Client, Problem> {
    let mut client = Client::new(environment, TIMEOUT);
    // A signature holds for one address.
    client.follows_redirects = false;
    client.max_bytes = Some(MAX_BYTES);
    client.retries = Retries {
        count: 4,
        first_pause: Duration::from_millis(200),
        longest_pause: Duration::from_secs(20),
    };
    if environment.backend["insecure"] == true {
        client.tls.trust_anyone();
    } else if let Some(path) = environment.get("AWS_CA_BUNDLE").or(profile_bundle) {
        let bundle = muster_files::read_settings(&muster_files::expand_home(&path));
        let bundle = bundle.map_err(|_| unusable("AWS_CA_BUNDLE", "cannot be read"))?;
        let trusted = client.tls.trust_only(&bundle);
        trusted.map_err(|problem| unusable("AWS_CA_BUNDLE", problem))?;
    }
    Ok(client)
}

fn amazon_endpoint(region: &str, environment: &Environment) -> String {
    let mut labels = vec!["s3"];
    if environment.is_true("AWS_USE_FIPS_ENDPOINT") {
        labels = vec!["s3-fips"];
    }
    if environment.is_true("AWS_USE_DUALSTACK_ENDPOINT") {
        labels.push("dualstack");
    }
    labels.extend([region, "amazonaws.com"]);
    labels.extend(region.starts_with("cn-").then_some("cn"));
    format!("https://{}", labels.join("."))
}

/// The bucket is in the path, unless a folder's backend has it in the host's name.
fn object_address(
    endpoint: &str,
    bucket: &str,
    key: &str,
    environment: &Environment,
) -> Result<Address, Problem> {
    let endpoint = endpoint.trim_end_matches('/');
    let (scheme, rest) = endpoint.split_once("://").unwrap_or(("https", endpoint));
    let authority = rest.split('/').next().unwrap_or_default();
    let host = muster_proto::address::split_port(authority).0;
    let backend = &environment.backend;
    let wants_path = backend["use_path_style"] == true || backend["force_path_style"] == true;
    let wants_host = backend.is_object() || environment.is_true("AWS_USE_FIPS_ENDPOINT");
    let is_label = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let fits_host = bucket.chars().all(is_label) && host.parse::<IpAddr>().is_err();
    let escaped = |text| utf8_percent_encode(text, ESCAPED);
    let address = if wants_host && !wants_path && fits_host {
        format!("{scheme}://{bucket}.{rest}/{}", escaped(key))
    } else {
        format!("{scheme}://{rest}/{}/{}", escaped(bucket), escaped(key))
    };
    parse(
        "the endpoint from AWS_ENDPOINT_URL_S3 or AWS_REGION",
        &address,
    )
}

fn with_customer_key(request: Request, key: &str) -> Result<Request, Problem> {
    let bytes = BASE64_STANDARD.decode(key);
    let bytes = bytes.map_err(|_| unusable("AWS_SSE_CUSTOMER_KEY", "is not base64"))?;
    let digest = BASE64_STANDARD.encode(*md5::compute(bytes));
    Ok(request
        .header("x-amz-server-side-encryption-customer-algorithm", "AES256")?
        .header("x-amz-server-side-encryption-customer-key", key)?
        .header("x-amz-server-side-encryption-customer-key-md5", &digest)?)
}

fn sign(
    request: &mut Request,
    context: &Context,
    region: &str,
    credential: &Credential,
) -> Result<(), Problem> {
    let (mut head, ()) = http::Request::new(()).into_parts();
    head.uri = request.address.uri().clone();
    head.headers = request.headers.clone();
    let signer = RequestSigner::new("s3", region);
    block_on(signer.sign_request(context, &mut head, Some(credential), None))
        .map_err(|_| unusable("an AWS credential", "has expired, or has an odd character"))?;
    request.headers = head.headers;
    Ok(())
}

fn refusal(response: &Response, is_signed: bool, environment: &Environment) -> Problem {
    let content = String::from_utf8_lossy(response.body());
    let code = content.split_once("<Code>").map(|(_, rest)| rest);
    let code = code.and_then(|rest| Some(rest.split_once('<')?.0));
    let status = response.status();
    let advice = match (code.unwrap_or_default(), status.as_u16()) {
        ("ExpiredToken" | "InvalidToken" | "TokenRefreshRequired", _) => {
            "Sign in again, or renew AWS_SESSION_TOKEN".into()
        }
        ("RequestTimeTooSkewed", _) => "Set this machine's clock".into(),
        ("AuthorizationHeaderMalformed", _) | (_, 301 | 307) => {
            "Check AWS_REGION and AWS_ENDPOINT_URL_S3".into()
        }
        (_, 404) => "Check the bucket and the key".into(),
        (_, 429 | 500..) => "Try again later".into(),
        (_, 401 | 403) if is_signed => "Check that your AWS credentials may read it".into(),
        (_, 401 | 403) if environment.may_use_machine => {
            "No AWS credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into()
        }
        (_, 401 | 403) => {
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. A controller uses its profiles and roles only with --allow-state-command".into()
        }
        _ => USE_COMMAND.to_owned(),
    };
    let refusal =
        |code: &str| format!("cannot be fetched: the server answered {status}{code}. {advice}");
    Problem::Foreign {
        plain: refusal(""),
        quoting: refusal(
            &code
                .map(|code| format!(" ({code:.60})"))
                .unwrap_or_default(),
        ),
    }
}
