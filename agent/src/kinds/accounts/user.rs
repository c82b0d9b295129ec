//! `conn3x_user`: an account, its groups, and its lock and ageing.

use std::collections::BTreeSet;

use jiff::civil::date;
use muster_proto::Unread;
use serde_json::Value;

use crate::kinds::shared::{Kind, Observed, Refreshed, Stored, Tested, as_stored};
use crate::probe::audience::Source;
use crate::probe::script::Script;
use crate::probe::{Facts, Read, Stop, accounts, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_user",
    attributes: &[
        "append",
        "comment",
        "create_home",
        "group",
        "groups",
        "home",
        "name",
        "password_hmac",
        "password_on_create",
        "shell",
        "system",
        "uid",
    ],
    shared_attributes: &SHADOW_ATTRIBUTES,
    reads: "Its uid, groups, home, shell and comment; its lock, expiry and ageing where the step sets them",
    tested: Tested::Real("getent and id, set with the shadow tools"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const SHADOW_ATTRIBUTES: [&str; 5] = [
    "locked",
    "password_min_days",
    "password_max_days",
    "password_warn_days",
    "expires",
];

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.account("name")?;
    stored.require("uid", Stored::integer)?;
    let memberships = memberships(facts, name);
    let shadow = SHADOW_ATTRIBUTES
        .iter()
        .any(|attribute| stored.has(attribute))
        .then(|| shadow(facts, name));
    let Some(user) = accounts::ask_user(facts, name)? else {
        return Ok(["uid", "group", "groups", "home", "shell", "comment"]
            .map(|name| (name, Value::Null))
            .into());
    };

    let mut observed = Observed::default();
    let (group, others) = memberships?;
    observed.set("uid", user.uid);
    observed.set("groups", groups(stored, others)?);
    for (attribute, text) in [
        ("group", group),
        ("home", user.home),
        ("shell", user.shell),
        ("comment", user.comment),
    ] {
        stored.observe_text(attribute, text.as_bytes(), &mut observed);
    }
    for (attribute, value) in SHADOW_ATTRIBUTES
        .into_iter()
        .zip(shadow.transpose()?.into_iter().flatten())
    {
        if stored.has(attribute) {
            if stored.differs(attribute, Some(&value)) {
                observed.quote(Source::Privileged);
            }
            observed.set(attribute, value);
        }
    }
    if stored.has("password_hmac") && !stored.is_on("password_on_create")? {
        const UNCHECKED: &str =
            "muster cannot check a user's password: it cannot reproduce Conn3x's `password_hmac`.";
        // Drift in the rest is certain all the same, and worth more than an unread step.
        if observed
            .values
            .iter()
            .all(|(attribute, value)| !stored.differs(attribute, value.as_ref()))
        {
            return Err(Stop::Unread(Unread::unsupported(format!(
                "{UNCHECKED} The rest of the account is unchanged."
            ))));
        }
        observed.warning = Some(UNCHECKED.into());
    }
    Ok(Refreshed::Present(observed))
}

/// The primary group and the others. `id` fails over a group without a name, but prints its number.
fn memberships(facts: &Facts, name: &str) -> Read<(String, BTreeSet<String>)> {
    let mut code = Script::default();
    code.code("{ id -gn -- ")
        .quoted(name)
        .code("; id -Gn -- ")
        .quoted(name)
        .code("; } 2>/dev/null");
    let (status, output) = command::ask(facts, None, code.finish())?;
    match Vec::from_iter(as_stored(output).lines())[..] {
        [primary, all] if status <= 1 => Ok((
            primary.to_owned(),
            all.split_whitespace()
                .filter(|it| *it != primary)
                .map(str::to_owned)
                .collect(),
        )),
        _ => {
            let complaint = b"it did not list the user's groups";
            Err(command::failure("id", status, complaint))
        }
    }
}

/// A set, so the stored order is kept where the members are the same.
fn groups(stored: Stored<'_>, mut actual: BTreeSet<String>) -> Read<Value> {
    let before = stored.list("groups")?;
    if stored.is_on("append")? && stored.has("groups") {
        actual.retain(|group| before.contains(&group.as_str()));
    }
    let is_same = actual.iter().eq(BTreeSet::from_iter(&before));
    Ok(if is_same {
        before.into()
    } else {
        actual.into_iter().collect()
    })
}

/// The values of `SHADOW_ATTRIBUTES`. Of the password's hash, only whether it is locked leaves the host.
fn shadow(facts: &Facts, name: &str) -> Read<[Value; 5]> {
    let mut code = Script::default();
    code.code("(entry=$(getent shadow ")
        .quoted(name)
        .code(" 2>/dev/null) && entry=${entry#*:} && ");
    code.code(
        r#"case $entry in '!'*) echo "locked:${entry#*:}" ;; *) echo ":${entry#*:}" ;; esac)"#,
    );
    let (status, output) = command::ask(facts, None, code.finish())?;
    let days = |field: &str| {
        if field.is_empty() {
            Some(-1)
        } else {
            field.parse::<i64>().ok()
        }
    };
    let parse = |entry: &str| {
        let [lock, _, min, max, warn, _, expiry, ..] =
            Vec::from_iter(entry.trim_end().split(':'))[..]
        else {
            return None;
        };
        let expires = match days(expiry)? {
            ..0 => String::new(),
            days => date(1970, 1, 1)
                .checked_add(jiff::Span::new().try_days(days).ok()?)
                .ok()?
                .to_string(),
        };
        Some([
            (lock == "locked").into(),
            days(min)?.into(),
            days(max)?.into(),
            days(warn)?.into(),
            expires.into(),
        ])
    };
    let parsed = parse(&String::from_utf8_lossy(output)).filter(|_| status == 0);
    parsed.ok_or_else(|| {
        Stop::denied(format!(
            "the shadow entry of {name} cannot be read; that takes root or `become`"
        ))
    })
}
