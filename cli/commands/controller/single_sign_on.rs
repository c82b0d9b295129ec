//! The flags that name an identity provider for the page.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::ValueHint;
use muster_controller::{GroupRole, Provider, ProviderSettings};

#[derive(clap::Args)]
#[command(next_help_heading = "Single sign-on")]
pub(super) struct SingleSignOn {
    /// Sign people in to the page through this OpenID Connect provider, which sends them back to --http-url + /sign-in/callback
    #[arg(long, value_name = "URL")]
    oidc_issuer: Option<String>,
    /// The id of muster's client there
    #[arg(long, value_name = "ID")]
    oidc_client_id: Option<String>,
    /// A file with that client's secret [default: it is a public client]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    oidc_client_secret_file: Option<PathBuf>,
    /// Give a group a role, in the cluster or in some projects, such as sre=admin or web-team=operator:web,cdn; repeatable
    #[arg(long, value_name = "GROUP=ROLE[:PROJECTS]")]
    oidc_role: Vec<GroupRole>,
    /// The claim that lists a person's groups: its name, or a JSON pointer such as /realm_access/roles
    #[arg(long, value_name = "CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
    /// The scopes to ask for besides openid; some providers need groups here
    #[arg(long, value_name = "SCOPES", default_value = "email profile")]
    oidc_scopes: String,
    /// An authority of the provider's certificate, in PEM, if the system lacks it
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    oidc_ca_file: Option<String>,
}

impl SingleSignOn {
    /// `page_url` is where people open the page, if there is one.
    pub(super) fn provider(self, page_url: Option<String>) -> anyhow::Result<Option<Provider>> {
        let Some(issuer) = self.oidc_issuer else {
            ensure!(
                self.oidc_client_id.is_none() && self.oidc_role.is_empty(),
                "--oidc-client-id and --oidc-role need --oidc-issuer"
            );
            return Ok(None);
        };
        let read = |flag: &str, path: &std::path::Path| {
            muster_files::read_settings(path)
                .with_context(|| format!("{flag} {} cannot be read", path.display()))
        };
        let secret = self
            .oidc_client_secret_file
            .map(|path| read("--oidc-client-secret-file", &path));
        if let Some(path) = &self.oidc_ca_file {
            read("--oidc-ca-file", path.as_ref())?;
        }
        let scopes = self
            .oidc_scopes
            .split([' ', ','])
            .filter(|scope| !matches!(*scope, "" | "openid"));
        let settings = ProviderSettings {
            issuer,
            client_id: self
                .oidc_client_id
                .context("--oidc-issuer needs --oidc-client-id")?,
            client_secret: secret.transpose()?.map(|secret| secret.trim().to_owned()),
            scopes: scopes.map(str::to_owned).collect(),
            groups_claim: self.oidc_groups_claim,
            roles: self.oidc_role,
            ca_file: self.oidc_ca_file,
            page_url: page_url.context("--oidc-issuer needs --http and --http-url")?,
        };
        Provider::new(settings).map(Some)
    }
}
