//! The controllers and agents: starting them, stopping them, and starting them again as systemd would.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use muster_controller::{Settings, Start};
use muster_link::connection::{Socket, Stream};
use muster_link::{Application, Credentials, Link, Token};
use muster_proto::Role;
use tokio::sync::Notify;
use turmoil::Sim;

use crate::fleet::{Fleet, Reader};
use crate::machine::{self, Disk, elapsed, machines};

const PORT: u16 = 7400;
const RESTART_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Member {
    /// Of its machine.
    pub number: usize,
    pub name: String,
    pub role: Role,
    pub folder: PathBuf,
    /// What it joins with, once the user has made it.
    pub token: RefCell<Option<Token>>,
    pub lacks_its_key: bool,
    /// A fault keeps it from being started again.
    pub is_held_down: Cell<bool>,
    pub sigterm: Notify,
    /// How its process has ended by itself.
    exit: RefCell<Option<anyhow::Result<()>>>,
    down_since: Cell<Option<Duration>>,
}

struct SimulatedSocket(turmoil::net::TcpListener);

impl Socket for SimulatedSocket {
    fn local_address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    async fn next(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let (stream, peer) = self.0.accept().await?;
        Ok((Box::new(stream), peer))
    }
}

impl Member {
    pub(crate) fn new(number: usize, role: Role, top: &Path, lacks_its_key: bool) -> Self {
        let name = format!("{role}{number}");
        Self {
            number,
            folder: top.join(&name),
            name,
            role,
            token: RefCell::default(),
            lacks_its_key,
            is_held_down: Cell::new(false),
            sigterm: Notify::new(),
            exit: RefCell::default(),
            down_since: Cell::new(None),
        }
    }

    pub(crate) fn is_founder(&self) -> bool {
        self.number == 0
    }

    pub(crate) fn install(self: &Rc<Self>, sim: &mut Sim<'_>, fleet: &Arc<Fleet>) {
        let (member, fleet) = (self.clone(), fleet.clone());
        sim.host(self.name.as_str(), move || {
            let (member, fleet) = (member.clone(), fleet.clone());
            async move {
                machine::boot(member.number);
                while !member.is_founder() && member.token.borrow().is_none() {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                let outcome = match member.role {
                    Role::Controller => member.control().await,
                    _ => member.work(fleet).await,
                };
                member.exit.replace(Some(outcome));
                std::future::pending().await
            }
        });
    }

    async fn control(&self) -> anyhow::Result<()> {
        let settings = Settings {
            data_dir: self.folder.clone(),
            cluster_key: None,
            name: Some(self.name.clone()),
            start: self
                .token
                .borrow()
                .clone()
                .map_or(Start::Plain, Start::Join),
            certificate_lifetime_seconds: 90 * 24 * 3600,
            keep_runs: NonZeroUsize::new(100).unwrap(),
            keep_history_seconds: 400 * 24 * 3600,
            allows_state_command: false,
            site: None,
            page_url: None,
        };
        let socket = turmoil::net::TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
        let address = format!("{}:{PORT}", self.name);
        muster_controller::serve(
            settings,
            SimulatedSocket(socket),
            &address,
            self.sigterm.notified(),
        )
        .await
    }

    async fn work(&self, fleet: Arc<Fleet>) -> anyhow::Result<()> {
        let path = self.folder.with_extension("json");
        if !path.exists() {
            let application = Application {
                roles: &[Role::Agent],
                name: Some(&self.name),
                default_name: "",
                address: "",
                more_addresses: &[],
            };
            let token = self.token.borrow().clone().unwrap();
            muster_link::enrol(&token, application)
                .await?
                .0
                .save(&path)?;
        }
        let link = Link::new(Credentials::load(&path)?, &path, &[]);
        let lacks_its_key = self.lacks_its_key;
        let begin_run = move |run, _| Reader {
            fleet: fleet.clone(),
            run,
            lacks_its_key,
        };
        let slots = NonZeroU16::new(2).unwrap();
        tokio::select! {
            outcome = muster_agent::work_with(&link, slots, begin_run, self.sigterm.notified()) => Ok(outcome?),
            disowned = link.keep_fresh() => Err(disowned.into()),
        }
    }

    /// As `kill -9`: its destructors can write nothing.
    pub(crate) fn kill(&self, sim: &mut Sim<'_>) {
        let disk = std::mem::replace(&mut machines()[self.number].disk, Disk::Full);
        machine::acting_as(self.number, || sim.crash(self.name.as_str()));
        machines()[self.number].disk = disk;
        self.exit.take();
        self.down_since.set(Some(elapsed()));
    }

    /// Call it after each step. Only a disk that fails is a reason to end with an error.
    pub(crate) fn supervise(&self, sim: &mut Sim<'_>, has_had_a_failing_disk: bool) {
        if let Some(exit) = self.exit.take() {
            if let Err(error) = exit {
                tracing::info!("{} has ended: {error:#}", self.name);
                assert!(has_had_a_failing_disk, "{} has ended: {error:#}", self.name);
            }
            self.kill(sim);
        }
        if !self.is_held_down.get()
            && self
                .down_since
                .get()
                .is_some_and(|at| elapsed() >= at + RESTART_PAUSE)
        {
            self.down_since.set(None);
            sim.bounce(self.name.as_str());
        }
    }
}
