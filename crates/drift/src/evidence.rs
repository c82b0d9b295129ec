//! Evidence in words. It is the host's own word, so it is put as a lead and not as proof.

use std::collections::BTreeSet;

use jiff::Timestamp;
use muster_proto::{Evidence, Lead, LogSource, Provenance, Tie};

use crate::privacy::Audience;
use crate::words::{count, shorten};

const MAX_OBJECTIONS: usize = 3;
const MAX_COMMAND_CHARS: usize = 100;

/// A few lines on one cause, from its evidence on each host. They tell the story of at most `most` hosts.
pub fn notes(hosts: &[(&str, &Evidence)], audience: Audience, most: usize) -> Vec<String> {
    let provenances = hosts
        .iter()
        .filter_map(|(_, evidence)| evidence.provenance.as_ref());
    let objections = BTreeSet::from_iter(provenances.filter_map(objection));
    let mut notes = Vec::from_iter(objections.into_iter().take(MAX_OBJECTIONS));
    let (with_leads, without): (Vec<_>, Vec<_>) = hosts
        .iter()
        .partition(|(_, evidence)| !evidence.leads.is_empty());
    let stories = with_leads
        .into_iter()
        .chain(without)
        .filter_map(|&(host, evidence)| {
            let story = story(evidence, audience)?;
            Some(if hosts.len() > 1 {
                format!("{host}: {story}")
            } else {
                story
            })
        });
    notes.extend(stories.take(most));
    notes
}

/// Why the package that a subject belongs to does not explain its change.
pub fn objection(provenance: &Provenance) -> Option<String> {
    let package = &provenance.package;
    Some(match provenance.tie() {
        Tie::Edited => format!("not the content that package {package} shipped"),
        Tie::Metadata => format!(
            "package {package} accounts for its content, but not for its mode, owner or ACL"
        ),
        Tie::Missing => format!("package {package} still lists it"),
        Tie::Privilege => {
            format!("it is from package {package}, but no package explains a new privilege")
        }
        Tie::Vouched => {
            format!("the host says that it is from package {package}, of which no upgrade was seen")
        }
        Tie::Outlier => format!(
            "the host says that it is from package {package}, but {} of {} with that version differ",
            provenance.peers.saturating_sub(provenance.peers_agreeing),
            count(provenance.peers as usize, "host")
        ),
        Tie::Unconfirmed | Tie::Explained => return None,
    })
}

/// Such as "changed at 2026-03-01 03:12:05 UTC; ops ran `sudo vi /etc/motd` at 03:11:40".
fn story(evidence: &Evidence, audience: Audience) -> Option<String> {
    let changed_ms = evidence.changed_ms;
    let changed = (changed_ms != 0).then(|| format!("changed at {}", clock(changed_ms, 0)));
    let lead = evidence.leads.first().map(|first| {
        let tell = |lead: &Lead| {
            format!(
                "{} at {}",
                deed(lead, MAX_COMMAND_CHARS),
                clock(lead.time_ms, changed_ms)
            )
        };
        // A package log does not say who it was.
        let command = evidence
            .leads
            .iter()
            .find(|lead| lead.source() == LogSource::Sudo);
        match command.filter(|_| first.source() == LogSource::Package) {
            _ if audience == Audience::Anyone => {
                "its logs have a lead, which is not shown here".into()
            }
            _ if !evidence.is_named => format!("no log names it, but {}", tell(first)),
            Some(command) => format!("{}, after {}", tell(first), tell(command)),
            None => tell(first),
        }
    });
    Some(Vec::from_iter(changed.into_iter().chain(lead)).join("; "))
        .filter(|story| !story.is_empty())
}

/// What one line of a log says happened, without its time. It quotes at most `most` characters.
pub fn deed(lead: &Lead, most: usize) -> String {
    let (user, text) = (&lead.user, shorten(&lead.text, most));
    let user = if user.is_empty() {
        "a process without a login"
    } else {
        user
    };
    match lead.source() {
        LogSource::Sudo => format!("{user} ran `{text}`"),
        LogSource::Audit => format!("auditd saw {user} run `{text}`"),
        LogSource::Login => format!("{user} logged in {text}"),
        LogSource::Package => format!("the package log has `{text}`"),
    }
}

/// Without its date, if that is the same as that of `beside_ms`.
pub fn clock(time_ms: i64, beside_ms: i64) -> String {
    const DAY_MS: i64 = 86_400_000;
    let format = if time_ms / DAY_MS == beside_ms / DAY_MS {
        "%T"
    } else {
        "%F %T UTC"
    };
    Timestamp::from_millisecond(time_ms)
        .unwrap_or_default()
        .strftime(format)
        .to_string()
}
