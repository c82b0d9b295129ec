//! What differs between two versions of a project's settings, in words that hold no secret.

use std::collections::BTreeMap;

use itertools::{EitherOrBoth, Itertools};
use muster_drift::words::shorten;
use muster_proto::{AlertChannel, BaselineSpec, ProjectSpec, Reach};
use similar::{ChangeTag, TextDiff};

use super::channel::Medium;
use super::{definition, inventory};

const MAX_FILE_LINES: usize = 100;
const MAX_LINES: usize = 500;
const MAX_LINE_CHARS: usize = 300;

#[derive(PartialEq)]
enum Setting {
    Plain(String),
    /// It is a secret, or may hold one.
    Secret(String),
    /// The text of a file.
    Lines(String),
}

/// By the keys of the project file. Those that are not set are left out.
#[derive(Default)]
struct Settings(BTreeMap<String, Setting>);

/// Without `before`, the project is new.
pub(crate) fn describe_changes(before: Option<&ProjectSpec>, after: &ProjectSpec) -> Vec<String> {
    let mut lines = differences(
        before.map(Settings::of).unwrap_or_default(),
        Settings::of(after),
    )
    .flat_map(|(key, before, after)| describe(&key, before, after))
    .map(|line| shorten(&line, MAX_LINE_CHARS))
    .collect_vec();
    if lines.len() > MAX_LINES {
        let rest = lines.drain(MAX_LINES..).count();
        lines.push(format!("and {rest} more lines"));
    }
    lines
}

/// The changed keys that only an admin of the whole cluster may set, since they say what the controllers fetch or run,
/// or which hosts the project may have read.
pub(crate) fn guarded_changes(before: &ProjectSpec, after: &ProjectSpec) -> Vec<String> {
    let changed = differences(Settings::guarded(before), Settings::guarded(after));
    changed.map(|(key, ..)| key).collect()
}

fn differences(
    before: Settings,
    after: Settings,
) -> impl Iterator<Item = (String, Option<Setting>, Option<Setting>)> {
    let pairs = before
        .0
        .into_iter()
        .merge_join_by(after.0, |a, b| a.0.cmp(&b.0));
    pairs.filter_map(|pair| match pair {
        EitherOrBoth::Both((key, before), (_, after)) => {
            (before != after).then_some((key, Some(before), Some(after)))
        }
        EitherOrBoth::Left((key, before)) => Some((key, Some(before), None)),
        EitherOrBoth::Right((key, after)) => Some((key, None, Some(after))),
    })
}

fn describe(key: &str, before: Option<Setting>, after: Option<Setting>) -> Vec<String> {
    use Setting::{Lines, Plain, Secret};
    let line = match (before, after) {
        (Some(Lines(before)), Some(Lines(after))) => return changed_lines(key, &before, &after),
        (None, Some(Lines(after))) => return changed_lines(key, "", &after),
        (Some(Plain(before)), Some(Plain(after))) => format!("~ {key}: {before} -> {after}"),
        (None, Some(Plain(after))) => format!("+ {key}: {after}"),
        (Some(Plain(before)), None) => format!("- {key}: {before}"),
        (None, Some(Secret(_))) => format!("+ {key}: (not shown)"),
        (_, None) => format!("- {key}"),
        (Some(_), Some(_)) => format!("~ {key}: (not shown)"),
    };
    vec![line]
}

fn changed_lines(key: &str, before: &str, after: &str) -> Vec<String> {
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(before, after);
    let changes = diff
        .iter_all_changes()
        .filter(|it| it.tag() != ChangeTag::Equal)
        .collect_vec();
    let lines = changes
        .iter()
        .take(MAX_FILE_LINES)
        .map(|it| format!("    {}{}", it.tag(), it.value().trim_end()));
    let rest = changes
        .len()
        .checked_sub(MAX_FILE_LINES)
        .filter(|rest| *rest > 0);
    [format!("~ {key}:")]
        .into_iter()
        .chain(lines)
        .chain(rest.map(|rest| format!("    and {rest} more lines")))
        .collect()
}

impl Settings {
    fn set(&mut self, key: &str, sort: fn(String) -> Setting, value: impl Into<String>) {
        let value = value.into();
        if !value.is_empty() {
            self.0.insert(key.to_owned(), sort(value));
        }
    }

    fn list(&mut self, key: &str, values: &[String]) {
        self.set(key, Setting::Plain, values.join(", "));
    }

    fn switch(&mut self, key: &str, is_on: bool) {
        self.set(key, Setting::Plain, if is_on { "true" } else { "" });
    }

    /// An empty one counts too: it hides the controller's own variable.
    fn secrets(&mut self, table: &str, values: &BTreeMap<String, String>) {
        for (name, value) in values {
            self.0
                .insert(format!("{table}.{name}"), Setting::Secret(value.clone()));
        }
    }

    fn guarded(spec: &ProjectSpec) -> Self {
        let mut all = Self::default();
        let is_path = spec.state.starts_with('/');
        all.set(
            "state",
            if is_path {
                Setting::Plain
            } else {
                Setting::Secret
            },
            &spec.state,
        );
        all.set("state-command", Setting::Secret, &spec.state_command);
        all.secrets("env", &spec.environment);
        if let Some(baseline) = &spec.baseline {
            let has_url = baseline.inventory.iter().any(|it| inventory::is_url(it));
            let locations = baseline
                .inventory
                .iter()
                .map(|it| format!("{it:?}"))
                .join(", ");
            all.set(
                "inventory",
                if has_url {
                    Setting::Secret
                } else {
                    Setting::Plain
                },
                locations,
            );
            all.set(
                "inventory-command",
                Setting::Secret,
                &baseline.inventory_command,
            );
            all.secrets("inventory-headers", &baseline.inventory_headers);
        }
        let Reach {
            zones,
            hosts,
            via,
            allows_proxy_commands,
            become_password_files,
        } = spec.reach.clone().unwrap_or_default();
        for (key, values) in [
            ("zones", zones),
            ("hosts", hosts),
            ("via", via),
            ("become-password-files", become_password_files),
        ] {
            let quoted = values.iter().map(|it| format!("{it:?}")).collect_vec();
            all.list(&format!("reach.{key}"), &quoted);
        }
        all.switch("reach.proxy-command", allows_proxy_commands);
        all
    }

    fn of(spec: &ProjectSpec) -> Self {
        let mut all = Self::guarded(spec);
        let seconds = |seconds: u32| format!("{seconds}s");
        all.set(
            "schedule",
            Setting::Plain,
            definition::schedule(spec).to_string(),
        );
        let timing = spec.timing.clone().unwrap_or_default();
        all.set("time-zone", Setting::Plain, timing.time_zone);
        all.set(
            "jitter",
            Setting::Plain,
            timing.jitter_seconds.map(seconds).unwrap_or_default(),
        );
        all.set("heartbeat", Setting::Secret, &spec.heartbeat);
        all.list("place", &spec.place);
        all.list("target", &spec.target);
        all.list("exclude", &spec.exclude);
        all.set("limit", Setting::Plain, &spec.limit);
        all.set(
            "ssh-config",
            Setting::Secret,
            spec.ssh_config.clone().unwrap_or_default(),
        );
        all.set("waivers", Setting::Lines, &spec.waivers);
        let options = spec.options.unwrap_or_default();
        all.set(
            "read-timeout",
            Setting::Plain,
            seconds(options.read_timeout_seconds),
        );
        all.set(
            "deadline",
            Setting::Plain,
            seconds(options.deadline_seconds),
        );
        all.set(
            "agent-grace",
            Setting::Plain,
            seconds(options.agent_grace_seconds),
        );
        all.switch("strict", options.strict);
        spec.baseline
            .iter()
            .for_each(|baseline| all.add_baseline(baseline));
        spec.channels
            .iter()
            .for_each(|channel| all.add_channel(channel));
        all
    }

    fn add_baseline(&mut self, baseline: &BaselineSpec) {
        let text = |value: &Option<String>| value.clone().unwrap_or_default();
        self.set("watch", Setting::Lines, &baseline.watch);
        self.set("user", Setting::Plain, text(&baseline.user));
        self.switch("become", baseline.sudo);
        self.set(
            "become-password-file",
            Setting::Plain,
            text(&baseline.become_password_file),
        );
        self.set(
            "vault-password",
            Setting::Secret,
            text(&baseline.vault_password),
        );
        self.switch("skip-vaulted", baseline.skips_vaulted);
    }

    fn add_channel(&mut self, channel: &AlertChannel) {
        let key = |key: &str| format!("notify.{}.{key}", channel.name);
        self.set(
            &key(Medium::of(channel).key()),
            Setting::Secret,
            &channel.url,
        );
        self.set(&key("secret"), Setting::Secret, &channel.secret);
        self.secrets(&key("headers"), &channel.headers);
        let email = channel.email.clone().unwrap_or_default();
        self.set(&key("from"), Setting::Plain, email.from);
        self.list(&key("email"), &email.to);
        let filter = channel.filter.clone().unwrap_or_default();
        self.list(&key("hosts"), &filter.hosts);
        self.list(&key("groups"), &filter.groups);
        self.list(&key("subjects"), &filter.subjects);
        self.list(&key("severities"), &filter.severities);
        self.list(&key("types"), &filter.types);
    }
}
