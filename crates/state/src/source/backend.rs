//! The current folder's backend: as `init` noted it, and as the configuration declares it.

use std::io::ErrorKind;

use anyhow::bail;
use muster_files as files;
use serde::Deserialize;
use serde_json::Value;

use super::Source;
use crate::Environment;
use crate::configuration::{self, Body, Scope};

/// The settings that say where states are.
const LOCATION: [&str; 8] = [
    "address",
    "bucket",
    "endpoint",
    "endpoints",
    "key",
    "path",
    "workspace_dir",
    "workspace_key_prefix",
];

/// Settings of the `s3` backend as JSON pointers, each with the variable that means the same. A later one wins.
const S3_VARIABLES: [(&str, &str); 25] = [
    ("/access_key", "AWS_ACCESS_KEY_ID"),
    ("/secret_key", "AWS_SECRET_ACCESS_KEY"),
    ("/token", "AWS_SESSION_TOKEN"),
    ("/profile", "AWS_PROFILE"),
    ("/region", "AWS_REGION"),
    ("/endpoint", "AWS_ENDPOINT_URL_S3"),
    ("/endpoints/s3", "AWS_ENDPOINT_URL_S3"),
    ("/sts_endpoint", "AWS_ENDPOINT_URL_STS"),
    ("/endpoints/sts", "AWS_ENDPOINT_URL_STS"),
    ("/shared_credentials_file", "AWS_SHARED_CREDENTIALS_FILE"),
    ("/shared_credentials_files/0", "AWS_SHARED_CREDENTIALS_FILE"),
    ("/shared_config_files/0", "AWS_CONFIG_FILE"),
    ("/assume_role_with_web_identity/role_arn", "AWS_ROLE_ARN"),
    (
        "/assume_role_with_web_identity/session_name",
        "AWS_ROLE_SESSION_NAME",
    ),
    (
        "/assume_role_with_web_identity/web_identity_token_file",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
    ),
    ("/skip_metadata_api_check", "AWS_EC2_METADATA_DISABLED"),
    (
        "/ec2_metadata_service_endpoint",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT",
    ),
    (
        "/ec2_metadata_service_endpoint_mode",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
    ),
    ("/custom_ca_bundle", "AWS_CA_BUNDLE"),
    ("/sse_customer_key", "AWS_SSE_CUSTOMER_KEY"),
    ("/use_fips_endpoint", "AWS_USE_FIPS_ENDPOINT"),
    ("/use_dualstack_endpoint", "AWS_USE_DUALSTACK_ENDPOINT"),
    ("/http_proxy", "HTTP_PROXY"),
    ("/https_proxy", "HTTPS_PROXY"),
    ("/no_proxy", "NO_PROXY"),
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Backend {
    #[serde(rename = "type")]
    pub kind: String,
    /// Every setting that its kind has, with those of `-backend-config`.
    pub config: Value,
    /// Of the block as it was declared then, and so without those.
    hash: u64,
}

impl Backend {
    /// Refuses where OpenTofu would ask for `init`: the state that it knew of may have moved since.
    pub(super) fn current(environment: &Environment) -> anyhow::Result<Self> {
        let local = || Self {
            kind: "local".into(),
            ..Self::default()
        };
        match (Self::initialised(environment)?, declared()?) {
            (None, None) => Ok(local()),
            (Some(backend), None) if backend.kind == "local" => Ok(backend),
            (Some(backend), None) => bail!(
                "this folder was initialised for a `{}` backend, and its configuration has none. Run `conn3x init`, \
                 or name the state",
                backend.kind
            ),
            (Some(backend), Some((kind, block))) if backend.kind == kind => {
                if let Some(setting) = backend.moved_setting(&block, environment) {
                    bail!(
                        "the `{setting}` of this folder's backend has changed since it was initialised. Run \
                         `conn3x init`, or name the state"
                    );
                }
                Ok(backend)
            }
            (_, Some((kind, _))) => bail!(
                "this folder's configuration has a `{kind}` backend that is not initialised, so a state here may be \
                 stale. Run `conn3x init`, or name the state"
            ),
        }
    }

    pub(super) fn initialised(environment: &Environment) -> anyhow::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Note {
            backend: Option<Backend>,
        }
        let path = environment.data_folder().join("terraform.tfstate");
        let text = match files::read_settings(&path) {
            Ok(text) if text.trim().is_empty() => return Ok(None),
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => bail!(
                "{} cannot be read to learn where the state is: {error}. Name the state from another folder",
                path.display()
            ),
        };
        // The parser's message could quote a credential.
        let Ok(Note { backend }) = serde_json::from_str(&text) else {
            bail!(
                "{} is damaged, so it does not say where the state is. Run `conn3x init -reconfigure`",
                path.display()
            );
        };
        Ok(backend.filter(|backend| !backend.kind.is_empty()))
    }

    pub(super) fn setting(&self, name: &str) -> Option<&str> {
        self.config[name].as_str().filter(|value| !value.is_empty())
    }

    /// The default workspace's state, if it is on a server that muster can read from.
    pub(super) fn source(&self, environment: &Environment) -> Option<Source> {
        match self.kind.as_str() {
            "s3" => Some(Source::S3 {
                bucket: self.setting("bucket")?.into(),
                key: self.setting("key")?.into(),
            }),
            "http" => {
                let address = self.setting("address").map(str::to_owned);
                let address = address.or_else(|| environment.get("TF_HTTP_ADDRESS"))?;
                Some(Source::Http(address))
            }
            _ => None,
        }
    }

    /// As in OpenTofu, they win over variables.
    pub(super) fn lend_settings(self, environment: &mut Environment) {
        let mut set = |variable: &str, value: &Value| match value {
            Value::String(text) if !text.is_empty() => environment.set(variable, text),
            Value::Bool(_) | Value::Number(_) => environment.set(variable, value.to_string()),
            _ => {}
        };
        if self.kind == "http" {
            for (name, value) in self.config.as_object().into_iter().flatten() {
                set(&format!("TF_HTTP_{}", name.to_uppercase()), value);
            }
        } else {
            for (pointer, variable) in S3_VARIABLES {
                set(variable, self.config.pointer(pointer).unwrap_or_default());
            }
            // Other credentials must not be mixed in with those that the backend names.
            match (self.setting("access_key"), self.setting("profile")) {
                (Some(_), _) if self.setting("token").is_none() => {
                    environment.set("AWS_SESSION_TOKEN", "");
                }
                (None, Some(_)) => environment.set("AWS_ACCESS_KEY_ID", ""),
                _ => {}
            }
        }
        environment.backend = self.config;
    }

    /// A setting that says where states are, and that the configuration now gives another value.
    fn moved_setting(&self, block: &Body, environment: &Environment) -> Option<&'static str> {
        let mut scope = Scope::new(environment);
        let mut declared = serde_json::Map::new();
        for (name, expression) in block.attributes() {
            // It may need a `-var`. The note is then all that there is to go by.
            let noted = || self.config[&name].clone();
            let value = scope.evaluate(&expression).unwrap_or_else(|_| noted());
            declared.insert(name, value);
        }
        let declared = Value::Object(declared);
        let is_moved = |name: &&str| {
            let noted = &self.config[*name];
            !declared[*name].is_null() && hashed(&declared[*name], noted) != hashed(noted, noted)
        };
        // The hash tells an edit from a `-backend-config`.
        let whole = format!("<{:?};{};>", self.kind, hashed(&declared, &self.config));
        let is_edited = u64::from(crc32fast::hash(whole.as_bytes())) != self.hash;
        LOCATION.into_iter().find(is_moved).filter(|_| is_edited)
    }
}

/// The text that OpenTofu hashes for `value`. `like` is a value of the same type, and has all its attributes.
fn hashed(value: &Value, like: &Value) -> String {
    match (value, like) {
        (Value::Null, _) => "~".into(),
        (Value::Object(_), Value::Object(fields)) if fields.values().any(Value::is_null) => {
            let fields = fields
                .iter()
                .map(|(name, like)| hashed(&value[name], like) + ";");
            format!("<{}>", String::from_iter(fields))
        }
        (Value::Object(entries), _) => {
            let entry = |(key, value)| format!("{key:?}:{};", hashed(value, &Value::Null));
            format!("{{{}}}", String::from_iter(entries.iter().map(entry)))
        }
        (Value::Array(items), _) => {
            let items = items.iter().map(|item| hashed(item, &Value::Null) + ";");
            format!("[{}]", String::from_iter(items))
        }
        (Value::String(text), Value::Bool(_)) => hashed(&(text == "true").into(), like),
        (Value::String(text), Value::Number(_)) => text.clone(),
        (Value::Bool(true), _) => "T".into(),
        (Value::Bool(false), _) => "F".into(),
        (scalar, _) => scalar.to_string(),
    }
}

/// The kind and the block of the configuration's backend. An override comes last, and wins.
fn declared() -> anyhow::Result<Option<(String, Body)>> {
    let mut declared = None;
    for settings in configuration::terraform_blocks(&["backend", "cloud"])? {
        let clouds = settings.blocks("cloud").into_iter();
        let mut blocks = settings.labelled_blocks("backend", 1);
        blocks.extend(clouds.map(|block| ("cloud".to_owned(), block)));
        declared = blocks.pop().or(declared);
    }
    Ok(declared)
}
