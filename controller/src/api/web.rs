//! The web page, its JSON API, and monitoring. Every controller serves them from its own copy of the ledger.

mod actions;
mod api;
mod filter;
mod monitoring;
mod pages;
mod report;
mod server;
mod sign_in;
mod single_sign_on;
mod visit;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderName, HeaderValue, header};
use axum::response::Response;
use axum::routing::{get, post};
use muster_link::{Credentials, Link, client};
use muster_proto::{ClusterStatus, StatusRequest};
use tokio::sync::{Semaphore, watch};

use crate::access::provider::{CALLBACK_PATH, Provider};
use crate::projects::Projects;
use crate::runs::dispatcher;
use crate::store::Store;
pub use api::ApiResponse;
use server::Transport;
pub use server::{Protection, Site};
use visit::{json, page};

const MAX_BODY_BYTES: usize = 16 << 10;
/// It may name thousands of hosts.
const MAX_ACCEPTANCE_BYTES: usize = 1 << 20;
/// Sign-ins that wait for the identity provider at the same time. More are refused.
const MAX_SIGN_INS: usize = 32;
/// Pages that are rendered at the same time. More wait.
const MAX_RENDERINGS: usize = 4;
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
const STATUS_TIMEOUT: Duration = Duration::from_secs(6);
/// A controller that is further behind the leader does not vouch for what it shows.
const MAX_LAG: u64 = 64;

const SECURITY_HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

struct App {
    store: Arc<Store>,
    dispatcher: dispatcher::Current,
    projects: Arc<Projects>,
    certificate_lifetime_seconds: u32,
    link: Link,
    credentials: watch::Receiver<Credentials>,
    transport: Transport,
    /// What the leader said a moment ago; none while this controller is out of touch with it.
    cluster: watch::Sender<Option<Arc<ClusterStatus>>>,
    /// A permit goes along with the work, which goes on when a client hangs up.
    renderings: Arc<Semaphore>,
    /// Apart, since anyone may ask for metrics.
    scrapes: Arc<Semaphore>,
    provider: Option<Arc<Provider>>,
    sign_ins: Arc<Semaphore>,
    metrics_token: Option<String>,
}

pub(crate) async fn serve(
    site: Site,
    store: Arc<Store>,
    dispatcher: dispatcher::Current,
    projects: Arc<Projects>,
    certificate_lifetime_seconds: u32,
    link: Link,
    credentials: watch::Receiver<Credentials>,
) -> Infallible {
    let Site {
        socket,
        transport,
        provider,
        metrics_token,
    } = site;

    let app = Arc::new(App {
        store,
        dispatcher,
        projects,
        certificate_lifetime_seconds,
        link,
        credentials,
        transport,
        cluster: watch::Sender::default(),
        renderings: Arc::new(Semaphore::new(MAX_RENDERINGS)),
        scrapes: Arc::new(Semaphore::new(1)),
        provider: provider.map(Arc::new),
        sign_ins: Arc::new(Semaphore::new(MAX_SIGN_INS)),
        metrics_token,
    });
    tokio::select! {
        never = server::accept(socket, app.clone(), routes().with_state(app.clone())) => never,
        never = follow_the_leader(&app) => never,
        never = app.projects.keep_open() => never,
    }
}

fn routes() -> Router<Arc<App>> {
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind)], text))
    };
    let large_body = DefaultBodyLimit::max(MAX_ACCEPTANCE_BYTES);
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(monitoring::ready))
        .route("/metrics", get(monitoring::metrics))
        .route(
            "/muster.css",
            asset(
                "text/css; charset=utf-8",
                include_str!("web/assets/muster.css"),
            ),
        )
        .route(
            "/muster.js",
            asset(
                "text/javascript; charset=utf-8",
                include_str!("web/assets/muster.js"),
            ),
        )
        .route(
            "/icon.svg",
            asset("image/svg+xml", include_str!("web/assets/icon.svg")),
        )
        .route("/sign-in", get(sign_in::form).post(sign_in::submit))
        .route("/sign-in/provider", get(single_sign_on::begin))
        .route(CALLBACK_PATH, get(single_sign_on::finish))
        .route("/sign-out", post(sign_in::leave))
        .route("/", page(pages::overview::fleet))
        .route("/pulse", page(pages::live::pulse))
        .route("/cluster", page(pages::cluster::members))
        .route("/find", page(pages::find::search))
        .route("/audit", page(pages::cluster::audit))
        .route("/projects/{project}", page(pages::overview::project))
        .route("/projects/{project}/causes", page(pages::causes::list))
        .route(
            "/projects/{project}/causes/{cause}",
            page(pages::causes::one),
        )
        .route("/projects/{project}/hosts", page(pages::hosts::list))
        .route("/projects/{project}/host", page(pages::hosts::one))
        .route("/projects/{project}/checks", page(pages::checks::list))
        .route("/projects/{project}/outliers", page(pages::outliers::list))
        .route("/projects/{project}/report", page(report::page))
        .route(
            "/projects/{project}/accept",
            post(actions::accept_form).layer(large_body),
        )
        .route("/projects/{project}/recheck", post(actions::recheck_form))
        .route(
            "/api/v1/projects/{project}/accept",
            post(actions::accept_call).layer(large_body),
        )
        .route(
            "/api/v1/projects/{project}/recheck",
            post(actions::recheck_call),
        )
        .route("/api/v1/projects/{project}/outliers", json(api::outliers))
        .route("/api/v1/projects/{project}/report", json(report::download))
        .route("/api/v1/projects/{project}/windows", json(api::windows))
        .route("/api/v1/find", json(api::find))
        .route("/api/v1/cluster", json(api::cluster))
        .route("/api/v1/audit", json(api::audit))
        .route("/api/v1/projects", json(api::projects))
        .route("/api/v1/projects/{project}", json(api::project))
        .route("/api/v1/projects/{project}/causes", json(api::causes))
        .route(
            "/api/v1/projects/{project}/causes/{cause}",
            json(api::cause),
        )
        .route(
            "/api/v1/projects/{project}/differences",
            json(api::differences),
        )
        .route("/api/v1/projects/{project}/hosts", json(api::hosts))
        .route("/api/v1/projects/{project}/host", json(api::host))
        .route("/api/v1/projects/{project}/checks", json(api::checks))
        .route(
            "/api/{*rest}",
            json(|_| Err(visit::Problem::not_found("There is no such call."))),
        )
        .fallback(page(|_| {
            Err::<Response, _>(visit::Problem::not_found("There is no such page."))
        }))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(axum::middleware::map_response(
            async |mut response: Response| {
                response.headers_mut().extend(
                    SECURITY_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))),
                );
                response
            },
        ))
}

async fn follow_the_leader(app: &App) -> Infallible {
    let name = app.credentials.borrow().name.clone();
    let is_in_step = |status: &ClusterStatus| {
        let own = status.members.iter().find(|member| member.name == name);
        !status.leader.is_empty()
            && !app
                .store
                .raft
                .as_ref()
                .is_some_and(|raft| raft.is_rolled_back())
            && own.is_some_and(|it| it.connected && it.lag.is_some_and(|lag| lag <= MAX_LAG))
    };
    loop {
        let asking = app
            .link
            .call(async |leader| client::cluster(leader).get_status(StatusRequest {}).await);
        let status = tokio::time::timeout(STATUS_TIMEOUT, asking)
            .await
            .ok()
            .and_then(Result::ok);
        if status.is_none() {
            app.link.forget_leader().await;
        }
        app.cluster
            .send_replace(status.filter(is_in_step).map(Arc::new));
        tokio::time::sleep(STATUS_INTERVAL).await;
    }
}
