//! `conn3x_acl`: one entry of a file's ACL.

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::audience::Source;
use crate::probe::{Facts, Read, Stop, accounts, stat, xattrs};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_acl",
    attributes: &[
        "default",
        "entity",
        "etype",
        "in_sync",
        "path",
        "permissions",
        "state",
    ],
    reads: "The permissions of one entry, without the mask applied",
    tested: Tested::Real("ACLs set with setfacl"),
    read,
    is_public: true,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    stored.required("etype")?;
    let etype = stored.choice("etype", &["user", "group", "mask", "other"])?;
    let entity = stored.operand("entity")?.unwrap_or_default();
    let is_default = stored.is_on("default")?;
    let letters = stored.argument("permissions")?.unwrap_or_default();
    let wanted = (!stored.is_absent()?).then(|| permissions(|_, letter| letters.contains(letter)));

    let (field, option) = if is_default {
        ("default_acl", "--default")
    } else {
        ("acl", "--access")
    };
    let getfacl = [
        "getfacl",
        option,
        "--omit-header",
        "--no-effective",
        "--numeric",
    ];
    let acl = xattrs::ask_field(facts, path, field, &getfacl);
    let id = id_of(facts, etype, entity);
    let file = stat::ask_target(facts, None, path.as_bytes())?
        .ok_or_else(|| Stop::failed(format!("{path} does not exist")))?;
    let mut acl = acl?;
    if acl.is_empty() && !is_default {
        acl = acl_of_mode(file.mode);
    }
    let start = id?.map(|id| format!("{etype}:{id}:"));
    let found = start.and_then(|start| {
        acl.split([',', '\n'])
            .find_map(|entry| entry.strip_prefix(&start))
    });

    let mut findings = Findings::default();
    if found != wanted.as_deref() {
        let label = format!(
            "{}{etype}:{entity}",
            if is_default { "default:" } else { "" }
        );
        findings.add(
            &label,
            wanted.as_deref().unwrap_or(NONE),
            found.unwrap_or(NONE),
        );
        findings.sources.push(Source::metadata(path));
    }
    findings.conclude(stored)
}

/// Empty for the owner's own entries, and none for a name that the host does not know.
fn id_of(facts: &Facts, etype: &str, entity: &str) -> Read<Option<String>> {
    if entity.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(Some(entity.to_owned()));
    }
    let id = match etype {
        "user" => accounts::ask_user(facts, entity)?.map(|user| user.uid),
        _ => accounts::ask_gid(facts, entity)?,
    };
    Ok(id.map(|id| id.to_string()))
}

fn acl_of_mode(mode: u32) -> String {
    let [user, group, other] =
        [6, 3, 0].map(|shift| permissions(|bit, _| (mode >> shift) & bit != 0));
    format!("user::{user},group::{group},other::{other}")
}

fn permissions(has: impl Fn(u32, char) -> bool) -> String {
    let shown = |(bit, letter)| if has(bit, letter) { letter } else { '-' };
    String::from_iter([(4, 'r'), (2, 'w'), (1, 'x')].map(shown))
}
