//! AWS's usual chain of credentials, and the role that a backend assumes on top of it.

use futures_executor::block_on;
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, Credential, DefaultCredentialProvider, EnvCredentialProvider,
    RequestSigner,
};
use reqsign_core::{Context, ProvideCredential, Signer};

use crate::Environment;
use crate::error::{Problem, USE_COMMAND};

/// None leaves the request unsigned, which a public bucket takes.
pub(super) fn find(
    context: &Context,
    environment: &Environment,
    region: &str,
) -> Result<Option<Credential>, Problem> {
    let backend = &environment.backend;
    let role = &backend["assume_role"];
    let of_role = |name: &str| role[name].as_str().or(backend[name].as_str());
    let found = match of_role("role_arn").filter(|arn| !arn.is_empty()) {
        _ if !environment.may_use_machine => {
            block_on(EnvCredentialProvider::new().provide_credential(context))
        }
        None => block_on(DefaultCredentialProvider::new().provide_credential(context)),
        Some(arn) => {
            let chain = DefaultCredentialProvider::new();
            let signer = Signer::new(context.clone(), chain, RequestSigner::new("sts", region));
            let mut provider = AssumeRoleCredentialProvider::new(arn.into(), signer)
                .with_region(region.into())
                .with_regional_sts_endpoint()
                .with_role_session_name(of_role("session_name").unwrap_or("muster").into());
            if let Some(id) = of_role("external_id") {
                provider = provider.with_external_id(id.into());
            }
            block_on(provider.provide_credential(context))
        }
    };
    let refusal = |why: &str| {
        format!(
            "cannot be fetched, since the AWS credentials cannot be had{why}. Sign in again. Or: {USE_COMMAND}"
        )
    };
    found.map_err(|error| Problem::Foreign {
        plain: refusal(""),
        quoting: refusal(&format!(": {:.300}", error.to_string())),
    })
}
