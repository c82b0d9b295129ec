//! How one host is reached, and what decided each setting.

use muster_agent::Settings;
use muster_drift::REDACTED;
use muster_proto::{Endpoint, Login, Unread};
use muster_state::{Hop, Itinerary, Setting};

use crate::render::terminal::{BOLD, DIM, PLAIN, Page, RED};

pub(super) struct HostPage<'a> {
    pub name: &'a str,
    /// None where a cluster's agents use their own keys and known_hosts.
    pub settings: Option<&'a Settings>,
    pub mask: &'a dyn Fn(&str) -> String,
}

impl HostPage<'_> {
    pub(super) fn write(&self, page: &mut Page, itinerary: &Result<Itinerary, Unread>) {
        let problem = match itinerary {
            Ok(itinerary) => {
                self.write_hops(page, itinerary);
                let admitted = self.settings.map(|it| it.admit(&itinerary.login()));
                admitted.and_then(Result::err)
            }
            Err(unread) => Some(unread.clone()),
        };
        let Some(unread) = problem else {
            return;
        };
        page.gap();
        let detail = (self.mask)(&unread.detail);
        page.line(RED.bold(), format!("{} is not read. {detail}", self.name));
        page.line(PLAIN, unread.advice);
    }

    fn write_hops(&self, page: &mut Page, itinerary: &Itinerary) {
        page.gap();
        let route = masked_route(&itinerary.login(), self.mask);
        page.line(BOLD, format!("{} is reached as {route}.", self.name));
        let reader = match &itinerary.sudo {
            Some(_) => "as root, through sudo",
            None => "as that user, without sudo",
        };
        let window = itinerary.window.as_secs_f64();
        page.line(
            PLAIN,
            format!("It has {window} s to answer, and is read {reader}."),
        );
        for (number, hop) in (1..).zip(&itinerary.hops) {
            let title = if number == itinerary.hops.len() {
                "The host".to_owned()
            } else {
                format!("Jump host {number}")
            };
            page.section(&title, self.rows(hop).into_iter());
            let unused = hop.unused.iter().map(|it| self.row(it));
            page.section(&format!("{title}: set, and not used by muster"), unused);
        }
        if self.settings.is_none() {
            page.gap();
            page.line(
                DIM,
                "A cluster's agents use their own keys and known_hosts.",
            );
        }
    }

    /// With the files that this command's flags put in place of the state's.
    fn rows(&self, hop: &Hop) -> Vec<[String; 3]> {
        let mut rows = Vec::from_iter(hop.settings.iter().map(|it| self.row(it)));
        let Some(settings) = self.settings else {
            return rows;
        };
        let known_hosts = settings.known_hosts.as_slice();
        for (flag, paths, replaced) in [
            ("--identity", &*settings.identities, Setting::KEYS),
            ("--known-hosts", known_hosts, Setting::KNOWN_HOSTS),
        ] {
            if !paths.is_empty() {
                rows.retain(|[name, ..]| !replaced.contains(&name.as_str()));
            }
            for path in paths {
                rows.push([replaced[0].into(), path.display().to_string(), flag.into()]);
            }
        }
        rows
    }

    fn row(&self, setting: &Setting) -> [String; 3] {
        let mask = self.mask;
        [
            setting.name.into(),
            mask(&setting.value),
            mask(&setting.origin),
        ]
    }
}

/// In one line.
pub(super) fn masked_route(login: &Login, mask: &dyn Fn(&str) -> String) -> String {
    // Printed as a list, a command is not the text that is looked for.
    let command = login.proxy_command.join(" ");
    if mask(&command) != command {
        return REDACTED.into();
    }
    let describe = |endpoint: &Endpoint| format!("{}@{endpoint}", endpoint.user);
    let mut detours = Vec::new();
    if !login.proxy_command.is_empty() {
        detours.push(format!("the command {:?}", login.proxy_command));
    }
    detours.extend(login.jump_hosts.iter().map(describe));
    let mut route = login.target.as_ref().map(describe).unwrap_or_default();
    if !detours.is_empty() {
        route += &format!(" through {}", detours.join(", "));
    }
    mask(&route)
}
