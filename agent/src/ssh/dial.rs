//! Gets a run its connections: from the pool, or by dialling within the window.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use muster_proto::{Endpoint, Login, Reason, Unread};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::algorithms::Offer;
use super::connection::Route;
use super::descriptors::DescriptorPermit;
use super::destination::{Destination, Names};
use super::keyring::Keyring;
use super::login::{Greeted, Server, Transcript};
use super::pace::Pace;
use super::pool::{OfLogin, PooledConnection, Silence};
use super::retry::Window;
use super::transport::{proxy, tcp, tunnel};
use super::{Connection, Failure, Pool};
use crate::excerpt::excerpt;
use crate::policy::Policy;
use crate::settings::Settings;
use crate::slot::Slot;

/// Each tunnel costs the jump host's process a descriptor, and it often has only 1024.
const MAX_TUNNELS: usize = 250;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Target,
    JumpHost,
}

pub(crate) struct Dialler {
    pool: Arc<Pool>,
    settings: Arc<Settings>,
    keyring: Keyring,
    names: Names,
    memo: Mutex<RunMemo>,
}

#[derive(Default)]
struct RunMemo {
    /// Failures, and the window that was tried, so that each is waited for once in a run.
    failures: HashMap<(Login, Role), (Duration, Unread)>,
    paces: HashMap<String, Arc<Pace>>,
}

impl Dialler {
    pub(crate) fn new(pool: Arc<Pool>, settings: Arc<Settings>) -> Self {
        Self {
            pool,
            settings,
            keyring: Keyring::default(),
            names: Names::new(),
            memo: Mutex::default(),
        }
    }

    /// `login` is one that the settings have admitted. On success the slot is held.
    pub(crate) async fn connect(
        &self,
        login: &Login,
        window: Duration,
        slot: &mut Slot,
    ) -> Result<Arc<Connection>, Unread> {
        let connection = self.connection(login, Role::Target, window, slot).await?;
        slot.hold().await;
        Ok(connection)
    }

    /// Call it after dropping what `connect` gave.
    pub(crate) fn release(&self, login: &Login) {
        self.pool.release(login);
    }

    fn memo(&self) -> MutexGuard<'_, RunMemo> {
        self.memo.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn connection(
        &self,
        login: &Login,
        role: Role,
        window: Duration,
        slot: &mut Slot,
    ) -> Result<Arc<Connection>, Unread> {
        let of_login = self.pool.connections(login);
        let asked = Instant::now();
        let mut turn = slot.patiently(of_login.lock()).await;
        let OfLogin {
            connections,
            last_silence,
        } = &mut *turn;
        while let Some(position) = connections
            .iter()
            .position(|pooled| pooled.users() < MAX_TUNNELS)
        {
            let pooled = &mut connections[position];
            if slot
                .patiently(self.would_make_again(&pooled.connection, login))
                .await
                && slot.patiently(pooled.is_alive(role == Role::Target)).await
            {
                return Ok(pooled.connection.clone());
            }
            connections.remove(position);
        }

        // That nothing answers does not depend on the key that we would have offered.
        let keys = [(login.clone(), role), (without_identities(login), role)];
        for (key, is_exact) in keys.iter().zip([true, false]) {
            if let Some((tried, unread)) = self.memo().failures.get(key)
                && *tried >= window
                && (is_exact || unread.reason() == Reason::Unreachable)
            {
                return Err(unread.clone());
            }
        }
        let waited_for = last_silence
            .as_ref()
            .filter(|it| it.ended >= asked && it.window >= window);
        let outcome = match waited_for {
            Some(silence) => Err(silence.unread.clone()),
            None => {
                let began = Instant::now();
                let outcome = self.dial(login, role, window, slot).await;
                if let Err(unread) = &outcome
                    && began.elapsed() >= window
                {
                    *last_silence = Some(Silence {
                        ended: Instant::now(),
                        window,
                        unread: unread.clone(),
                    });
                }
                outcome
            }
        };
        match outcome {
            Ok(connection) => {
                let connection = Arc::new(connection);
                connections.push(PooledConnection::new(connection.clone()));
                Ok(connection)
            }
            Err(unread) => {
                let [exact, keyless] = keys;
                let key = if unread.reason() == Reason::Unreachable {
                    keyless
                } else {
                    exact
                };
                self.memo().failures.insert(key, (window, unread.clone()));
                Err(unread)
            }
        }
    }

    /// Whether this run's keys, known_hosts and names allow the connection, and each one that it runs through.
    async fn would_make_again(&self, connection: &Arc<Connection>, login: &Login) -> bool {
        let mut hop = Some(connection.clone());
        for endpoint in login.target.iter().chain(login.jump_hosts.iter().rev()) {
            let server = self
                .keyring
                .server(&self.settings, endpoint, String::new())
                .await;
            let (Some(connection), Ok(server)) = (hop, server) else {
                return false;
            };
            let route = &connection.origin.route;
            let fits = self.pool.is_young(&connection)
                && connection.origin.still_fits(&server)
                && self
                    .names
                    .still_lead_to(&route.destination, route.dialled)
                    .await;
            if !fits {
                return false;
            }
            hop = route.jump.upgrade();
        }
        true
    }

    async fn dial(
        &self,
        login: &Login,
        role: Role,
        length: Duration,
        slot: &mut Slot,
    ) -> Result<Connection, Unread> {
        let endpoint = login
            .target
            .as_ref()
            .ok_or_else(|| Unread::malformed("it has no address"))?;
        let server = self
            .keyring
            .server(&self.settings, endpoint, describe(login, endpoint, role))
            .await?;
        let descriptors = match (login.jump_hosts.is_empty(), login.proxy_command.is_empty()) {
            (false, _) => 0,
            (true, false) => proxy::DESCRIPTORS,
            (true, true) => tcp::descriptors(endpoint),
        };
        let mut attempt = Attempt {
            login,
            policy: self.settings.policy.as_ref(),
            offer: server.trust.offer(false),
            server,
            descriptors: slot.patiently(self.pool.descriptors(descriptors)).await,
            heard: Transcript::default(),
        };
        let turn = match role {
            Role::JumpHost => Some(self.pace(&attempt.server.name).turn().await),
            Role::Target => None,
        };

        let mut window = Window::open(length);
        let mut is_first = true;
        let mut last_answer = None;
        loop {
            let jump = window
                .excusing(slot.patiently(self.jump_connection(login, length)))
                .await?;
            if is_first {
                is_first = false;
                window.excusing(slot.hold()).await;
            }
            let failure = match attempt.run(jump, &mut window, slot).await {
                Ok(connection) => return Ok(connection),
                Err(Failure::Refused(unread))
                    if unread.reason() == Reason::HostKey && attempt.offer_other_keys() =>
                {
                    continue;
                }
                Err(failure) => failure,
            };
            // A server that has spoken once is there, even if it then shuts us out.
            let failure = match failure {
                Failure::BrokenOff(reason) => {
                    Failure::BrokenOff(last_answer.insert(reason).clone())
                }
                Failure::NoAnswer(reason) => last_answer
                    .clone()
                    .map_or(Failure::NoAnswer(reason), Failure::BrokenOff),
                other => other,
            };
            let is_final = matches!(failure, Failure::Refused(_));
            if !is_final {
                slot.doubt();
            }
            if is_final || !window.pause().await {
                if let Some(turn) = turn.filter(|_| is_final) {
                    turn.end_in_refusal(&attempt.heard.greeting());
                }
                let mut unread = failure.into_unread(&attempt.server.name);
                // It goes to each host behind this one, whose key it is not.
                if matches!(role, Role::JumpHost) {
                    unread.host_key = None;
                }
                return Err(unread);
            }
        }
    }

    fn pace(&self, jump_host: &str) -> Arc<Pace> {
        let mut memo = self.memo();
        let pace = memo.paces.entry(jump_host.to_owned());
        pace.or_insert_with(Pace::new).clone()
    }

    /// A connection to the last jump host, by way of those before it.
    fn jump_connection<'a>(
        &'a self,
        login: &'a Login,
        window: Duration,
    ) -> Boxed<'a, Result<Option<Arc<Connection>>, Unread>> {
        Box::pin(async move {
            let Some((last, earlier)) = login.jump_hosts.split_last() else {
                return Ok(None);
            };
            let login = Login {
                target: Some(last.clone()),
                jump_hosts: earlier.to_vec(),
                proxy_command: login.proxy_command.clone(),
            };
            let mut slot = Slot::outside_the_limit();
            let connection = self.connection(&login, Role::JumpHost, window, &mut slot);
            connection.await.map(Some)
        })
    }
}

type Boxed<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

struct Attempt<'a> {
    login: &'a Login,
    policy: Option<&'a Policy>,
    server: Server,
    offer: Offer,
    descriptors: DescriptorPermit,
    /// From the server, the last time that it answered.
    heard: Transcript,
}

impl Attempt<'_> {
    async fn run(
        &mut self,
        jump: Option<Arc<Connection>>,
        window: &mut Window,
        slot: &mut Slot,
    ) -> Result<Connection, Failure> {
        let (complaint_sink, mut complaints) = watch::channel(Vec::new());
        let through = jump.as_ref().map(Arc::downgrade).unwrap_or_default();
        let dialled = Instant::now();
        let greeting = async {
            let endpoint = &self.server.endpoint;
            let jump = jump.zip(self.login.jump_hosts.last());
            let (stream, address) = match (jump, self.login.proxy_command.split_first()) {
                (Some((jump, jump_host)), _) => {
                    (tunnel::open(jump, jump_host, endpoint).await?, None)
                }
                (None, Some((program, arguments))) => {
                    (proxy::open(program, arguments, complaint_sink)?, None)
                }
                (None, None) => {
                    let (stream, address) =
                        tcp::open(endpoint, &self.descriptors, self.policy).await?;
                    (stream, Some(address))
                }
            };
            let greeted =
                Greeted::wait_for(&self.server, &self.offer, stream, self.descriptors.clone());
            greeted.await.map(|greeted| (greeted, address))
        };
        let outcome = async {
            let greeted = slot
                .patiently(timeout_at(window.greeting_deadline(), greeting))
                .await;
            let (greeted, address) =
                greeted.map_err(|_| Failure::NoAnswer("timed out".into()))??;
            self.heard = greeted.heard.clone();
            window.excusing(slot.hold()).await;
            let route = Route {
                dialled,
                destination: Destination::of(self.login, address, &self.descriptors),
                jump: through,
            };
            let log_in = greeted.log_in(&self.server, route);
            match timeout_at(window.login_deadline(), log_in).await {
                Err(_) => Err(Failure::BrokenOff(self.heard.quoted_after("timed out"))),
                Ok(Err(Failure::NoAnswer(reason))) => Err(Failure::BrokenOff(reason)),
                Ok(outcome) => outcome,
            }
        };
        let mut outcome = outcome.await;
        if let Err(Failure::NoAnswer(reason) | Failure::BrokenOff(reason)) = &mut outcome
            && !self.login.proxy_command.is_empty()
            && self.login.jump_hosts.is_empty()
        {
            // The program has been killed, and its last words are on their way.
            _ = tokio::time::timeout(Duration::from_millis(200), complaints.wait_for(|_| false))
                .await;
            let words = excerpt(&complaints.borrow());
            if !words.is_empty() {
                *reason = format!("{reason}; it said: {words}");
            }
        }
        outcome
    }

    /// Whether a full search of known_hosts shows that we asked for the wrong kind of key.
    fn offer_other_keys(&mut self) -> bool {
        let informed = self.server.trust.offer(true);
        std::mem::replace(&mut self.offer, informed) != self.offer
    }
}

impl Failure {
    fn into_unread(self, server: &str) -> Unread {
        match self {
            Self::Refused(unread) => unread,
            Self::NoAnswer(reason) => Unread::new(
                Reason::Unreachable,
                format!("Nothing answered at {server}: {reason}."),
                "Check that these hosts are up and can be reached.",
            ),
            Self::BrokenOff(reason) => Unread::new(
                Reason::Login,
                format!("The server at {server} answered, but the login did not finish: {reason}."),
                "Check that it is an SSH server, and look in its log: it may be overloaded, or bar this address.",
            ),
            Self::JumpHostFailed(reason) => Unread::new(
                Reason::Forwarding,
                format!("The connection to {server} was not forwarded: {reason}."),
                "Look in the jump host's log, and check its load and its limit on open files.",
            ),
            Self::Local(reason) => Unread::new(
                Reason::Settings,
                format!("The machine that runs muster could not open a connection: {reason}."),
                "Raise its limit on open files (ulimit -n), or lower --parallelism (in a cluster, on the agent).",
            ),
        }
    }
}

fn describe(login: &Login, endpoint: &Endpoint, role: Role) -> String {
    let role = match role {
        Role::JumpHost => "jump host ",
        Role::Target => "",
    };
    let hops: Vec<String> = login.jump_hosts.iter().map(Endpoint::to_string).collect();
    match login.proxy_command.first() {
        _ if !hops.is_empty() => format!("{role}{endpoint} through jump hosts {}", hops.join(", ")),
        Some(program) => format!("{role}{endpoint} through the proxy command {program}"),
        None => format!("{role}{endpoint}"),
    }
}

fn without_identities(login: &Login) -> Login {
    let mut login = login.clone();
    for endpoint in login.target.iter_mut().chain(&mut login.jump_hosts) {
        endpoint.identity_file = None;
        if let Some(options) = &mut endpoint.openssh {
            options.identity_files.clear();
            options.certificate_files.clear();
        }
    }
    login
}
