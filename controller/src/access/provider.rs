//! Single sign-on with OpenID Connect: the code flow with PKCE, and roles from groups.
//!
//! The provider is asked only while someone signs in, so nothing else depends on its being up.

mod claims;
mod group_role;

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use muster_proto::Person;
use muster_state::Environment;
use muster_state::http::{self, Address};
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreGenderClaim, CoreProviderMetadata,
};
use openidconnect::url::{Host, Url};
use openidconnect::{
    AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};

use claims::{Claims, OtherClaims};
pub use group_role::GroupRole;

pub(crate) const CALLBACK_PATH: &str = "/sign-in/callback";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

pub struct ProviderSettings {
    pub issuer: String,
    pub client_id: String,
    /// None for a public client.
    pub client_secret: Option<String>,
    /// Besides `openid`.
    pub scopes: Vec<String>,
    /// A claim's name, or a JSON pointer.
    pub groups_claim: String,
    pub roles: Vec<GroupRole>,
    /// The authorities of the provider's certificate, in place of the system's.
    pub ca_file: Option<String>,
    /// Where people open the page.
    pub page_url: String,
}

pub struct Provider {
    settings: ProviderSettings,
    issuer: IssuerUrl,
    callback: RedirectUrl,
    http: http::Client,
}

/// What the browser keeps, sealed, while it is with the provider. So any controller can finish a sign-in.
#[derive(Deserialize, Serialize)]
pub(crate) struct Attempt {
    pub state: String,
    nonce: String,
    verifier: String,
}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

impl Provider {
    pub fn new(settings: ProviderSettings) -> anyhow::Result<Self> {
        let issuer =
            IssuerUrl::new(settings.issuer.clone()).context("--oidc-issuer is not a URL")?;
        ensure!(
            is_protected(issuer.url()),
            "--oidc-issuer must start with https://, or anyone on the way could sign in as anyone"
        );
        ensure!(
            !settings.roles.is_empty(),
            "nobody could sign in. Give a group a role with --oidc-role GROUP=ROLE"
        );
        let callback = format!("{}{CALLBACK_PATH}", settings.page_url.trim_end_matches('/'));
        let mut environment = Environment::default();
        if let Some(path) = &settings.ca_file {
            environment.set("SSL_CERT_FILE", path);
        }
        Ok(Self {
            http: http::Client::new(&environment, TIMEOUT)
                .without_redirects()
                .reading_up_to(MAX_ANSWER_BYTES),
            callback: RedirectUrl::new(callback).context("--http-url is not a URL")?,
            issuer,
            settings,
        })
    }

    /// Where to send the browser. It waits for the provider.
    pub(crate) fn begin(&self) -> anyhow::Result<(Url, Attempt)> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = self
            .discover()?
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(self.settings.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        Ok((
            url,
            Attempt {
                state: state.into_secret(),
                nonce: nonce.secret().clone(),
                verifier: verifier.into_secret(),
            },
        ))
    }

    /// Whom the provider vouches for, given the `code` that it sent the browser back with. It waits for the provider.
    pub(crate) fn finish(&self, attempt: Attempt, code: String) -> anyhow::Result<Person> {
        let client = self.discover()?;
        let send = |request| self.send(request);
        let tokens = client
            .exchange_code(AuthorizationCode::new(code))?
            .set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier))
            .request(&send)
            .context("the provider gave no token. Check the client's id and secret")?;
        let token = tokens
            .id_token()
            .context("the provider gave no ID token")?
            .to_string();
        let now = jiff::Timestamp::now().as_second();
        let mut claims = Claims::verify(
            &token,
            client.id_token_verifier(),
            &Nonce::new(attempt.nonce),
            now,
        )
        .context("the provider's token is refused")?;

        // Some providers keep groups and names out of the token.
        if claims.groups(&self.settings.groups_claim).is_none()
            && let Ok(request) =
                client.user_info(tokens.access_token().clone(), Some(claims.subject.clone()))
        {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> = request
                .request(&send)
                .context("the provider did not say who you are")?;
            claims.add(serde_json::to_value(more)?);
        }
        let groups = claims
            .groups(&self.settings.groups_claim)
            .unwrap_or_default();
        let roles = self
            .settings
            .roles
            .iter()
            .filter(|role| groups.contains(&role.group.as_str()));
        Ok(Person {
            identity: format!("{} {}", self.issuer.as_str(), claims.subject.as_str()),
            name: claims.name(),
            grants: roles.map(|role| role.grant.clone()).collect(),
        })
    }

    /// Afresh each time, so that a new key of the provider's counts at once.
    fn discover(&self) -> anyhow::Result<Client> {
        let metadata = CoreProviderMetadata::discover(&self.issuer, &|request| self.send(request));
        let metadata = metadata
            .with_context(|| format!("the provider {} cannot be used", self.issuer.as_str()))?;
        let id = ClientId::new(self.settings.client_id.clone());
        let secret = self.settings.client_secret.clone().map(ClientSecret::new);
        let methods = metadata.token_endpoint_auth_methods_supported();
        let takes_basic = methods
            .is_none_or(|methods| methods.contains(&CoreClientAuthMethod::ClientSecretBasic));
        let client = CoreClient::from_provider_metadata(metadata, id, secret)
            .set_redirect_uri(self.callback.clone());
        Ok(client.set_auth_type(if takes_basic {
            AuthType::BasicAuth
        } else {
            AuthType::RequestBody
        }))
    }

    fn send(&self, request: HttpRequest) -> Result<HttpResponse, std::io::Error> {
        let send = || {
            let (head, body) = request.into_parts();
            let url = Url::parse(&head.uri.to_string())?;
            ensure!(is_protected(&url), "it names an address without https://");
            let address: Address = url
                .as_str()
                .parse()
                .map_err(|_| anyhow!("it names an address that cannot be used"))?;
            let request = http::Request::new(head.method, &address)
                .headers(head.headers)
                .body(body);
            self.http
                .send(&request)
                .map_err(|failure| anyhow!("{failure}"))
        };
        send().map_err(std::io::Error::other)
    }
}

fn is_protected(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}
