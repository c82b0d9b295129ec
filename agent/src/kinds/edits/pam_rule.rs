//! `conn3x_pam_rule`: one rule of a PAM service, or some of its arguments.

mod rule;

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, edit};
use crate::probe::{Facts, Read, Stop, command};
use rule::Rule;

pub(super) const KIND: Kind = Kind {
    name: "conn3x_pam_rule",
    attributes: &[
        "after",
        "arguments",
        "before",
        "control",
        "module",
        "replace",
        "service",
        "state",
        "type",
    ],
    shared_attributes: edit::ATTRIBUTES,
    reads: "The rules of that type, control and module, and their arguments; not their place",
    tested: edit::TESTED,
    read,
    is_public: true,
    ..Kind::DEFAULT
};

const MANAGED_BY_AUTHSELECT: [&str; 6] = [
    "fingerprint-auth",
    "password-auth",
    "postlogin",
    "smartcard-auth",
    "switchable-auth",
    "system-auth",
];

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let service = stored.word("service", "_.-+@")?;
    let folder = stored.optional_path("path")?.unwrap_or("/etc/pam.d");
    let path = format!("{}/{service}", folder.trim_end_matches('/'));
    let state = stored.choice(
        "state",
        &["present", "absent", "args_present", "args_absent"],
    )?;
    let wanted = Rule::new(
        [
            stored.required("type")?,
            stored.required("control")?,
            stored.required("module")?,
        ],
        stored.list("arguments")?,
    );

    let ownership = refuse_authselect(facts, service, &path);
    let refreshed = edit::read_at(
        stored,
        facts,
        &path,
        state.ends_with("absent"),
        |text, findings| {
            let rules = rule::parse_file(text)
                .map_err(|line| Stop::failed(format!("line {line} of {path} is not a PAM rule")))?;
            let examined = match state {
                "present" => require(stored, &wanted, &rules, findings)?,
                "absent" => forbid(&wanted, &rules, false, findings),
                _ => compare_arguments(&wanted, &rules, state == "args_present", findings),
            };
            examined.map_err(|problem| Stop::failed(format!("{path} {problem}")))
        },
    );
    ownership.and(refreshed)
}

fn refuse_authselect(facts: &Facts, service: &str, path: &str) -> Read<()> {
    let code = r#"[ ! -e /etc/authselect/authselect.conf ] || readlink -f -- "$1" || echo "$1""#;
    let resolved = command::ask_shell(facts, "readlink", &[code], &[path])?;
    if resolved.starts_with("/etc/authselect/")
        || (!resolved.is_empty() && MANAGED_BY_AUTHSELECT.contains(&service))
    {
        return Err(Stop::failed(format!("{path} is managed by authselect")));
    }
    Ok(())
}

/// An error says why Conn3x could not put the file right.
type Examined = Result<(), &'static str>;

fn require(
    stored: Stored<'_>,
    wanted: &Rule,
    rules: &[Rule],
    findings: &mut Findings,
) -> Read<Examined> {
    let named = |attribute: &str| match stored.argument(attribute)? {
        Some(text) => Rule::parse(text).map(Some).ok_or_else(|| {
            Stop::malformed(format!(
                "`{attribute}` is not a type, a control and a module"
            ))
        }),
        None => Ok(None),
    };
    let count = |named: &Option<Rule>| named.as_ref().map_or(0, |it| it.among(rules).count());
    let replaced = named("replace")?;
    if wanted.among(rules).next().is_none() {
        if count(&replaced) == 0 && count(&named("before")?) != 1 && count(&named("after")?) != 1 {
            return Ok(Err(
                "lacks the rule, and has not exactly one to put it before or after",
            ));
        }
        findings.add("rule", &wanted.to_string(), NONE);
    }
    if stored.has("arguments") {
        for rule in wanted.among(rules) {
            findings.compare("rule", &wanted.to_string(), rule.to_string().as_str());
        }
    }
    Ok(replaced.map_or(Ok(()), |it| forbid(&it, rules, wanted.is_auth(), findings)))
}

fn forbid(unwanted: &Rule, rules: &[Rule], gains_auth: bool, findings: &mut Findings) -> Examined {
    let mut auth_rules = rules.iter().filter(|rule| rule.is_auth()).peekable();
    if !gains_auth && auth_rules.peek().is_some() && auth_rules.all(|rule| unwanted.is_like(rule)) {
        return Err("has no auth rule but the one that should go");
    }
    for rule in unwanted.among(rules) {
        findings.add("rule", NONE, &rule.to_string());
    }
    Ok(())
}

fn compare_arguments(
    named: &Rule,
    rules: &[Rule],
    are_wanted: bool,
    findings: &mut Findings,
) -> Examined {
    if are_wanted && named.among(rules).next().is_none() {
        return Err("lacks the rule whose arguments the step sets");
    }
    let label = format!("argument of {}", named.module);
    for rule in named.among(rules) {
        for argument in &named.arguments {
            if are_wanted {
                findings.compare(&label, argument, rule.setting_of(argument));
            } else if rule.arguments.contains(argument) {
                findings.add(&label, NONE, argument);
            }
        }
    }
    Ok(())
}
