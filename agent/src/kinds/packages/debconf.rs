//! `conn3x_debconf`: the answer to one of a package's questions.

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_debconf",
    attributes: &[
        "in_sync",
        "name",
        "question",
        "value",
        "value_hmac",
        "vtype",
    ],
    reads: "The answer, or its HMAC if it is write-only",
    tested: Tested::Real("debconf"),
    read,
    ..Kind::DEFAULT
};

/// `debconf-show` leaves passwords out, and `debconf-communicate` takes the database's lock.
const ASK_PASSWORD: &str = r#"
    perl -MDebconf::Db -MDebconf::Template -MDebconf::Question -e 'Debconf::Db->load(readonly => "true");
      $question = Debconf::Question->get(shift) or exit;
      print "=", $question->value' "$1" 2>/dev/null"#;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let package = stored.required_operand("name")?;
    let question = stored.required_operand("question")?;
    let is_password = stored.text("vtype")? == Some("password");
    let value = stored.text("value")?;
    let key = match value {
        Some(_) => None,
        None => Some(facts.hmac_key_of(stored.required("value_hmac")?)?),
    };
    let answer = if is_password {
        password(facts, question)?
    } else {
        shown(facts, package, question)?
    };

    let mut findings = Findings::default();
    if let Some(value) = value.filter(|_| !is_password) {
        findings.compare("answer", value, answer.as_deref());
        return findings.conclude(stored);
    }
    let is_same = match (key, &answer) {
        (Some(key), Some(answer)) => {
            let hmac = key.sign(&format!("debconf:{package}:{question}"), answer.as_bytes());
            hmac == stored.required("value_hmac")?
        }
        _ => answer.is_some() && answer.as_deref() == value,
    };
    match answer {
        _ if is_same => {}
        None => findings.add("answer", "the secret one", NONE),
        Some(other) => {
            findings.add_partial("answer", "the secret one", "another");
            findings.trace.add("answer", other.as_bytes());
        }
    }
    findings.conclude(stored)
}

fn shown(facts: &Facts, package: &str, question: &str) -> Read<Option<String>> {
    let listing = command::ask_program(facts, &["debconf-show", package])?;
    let answer = listing.lines().find_map(|line| {
        line.trim_start_matches(['*', ' '])
            .strip_prefix(question)?
            .strip_prefix(':')
    });
    Ok(answer.map(|it| it.strip_prefix(' ').unwrap_or(it).to_owned()))
}

fn password(facts: &Facts, question: &str) -> Read<Option<String>> {
    match command::ask(
        facts,
        None,
        command::shell(&[command::REQUIRE_ROOT, ASK_PASSWORD], &[question]),
    )? {
        (0, output) => Ok(String::from_utf8_lossy(output)
            .strip_prefix('=')
            .map(str::to_owned)),
        (status, output) if output.starts_with(b"=") => {
            Err(command::failure("debconf", status, b""))
        }
        (status, output) => Err(command::failure("debconf", status, output)),
    }
}
