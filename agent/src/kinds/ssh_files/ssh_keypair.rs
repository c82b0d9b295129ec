//! `conn3x_ssh_keypair`: a private key and its `.pub` file. Only the public key leaves the host.

use russh::keys::PublicKey;
use russh::keys::ssh_key::public::KeyData;

use crate::kinds::shared::generated::single_spaced;
use crate::kinds::shared::{Findings, Kind, NONE, Observed, Refreshed, Stored, Tested};
use crate::probe::files::Want;
use crate::probe::stat::FileType;
use crate::probe::{Facts, Read, command, files, on_path};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_ssh_keypair",
    attributes: &[
        "bits",
        "comment",
        "group",
        "in_sync",
        "owner",
        "path",
        "public_key",
        "type",
    ],
    reads: "The public key that `ssh-keygen` derives, with its type and size; the mode and owners; the `.pub` file",
    tested: Tested::Real("ssh-keygen"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let path = stored.path()?;
    let algorithm = stored.choice("type", &["ed25519", "rsa", "ecdsa"])?;
    let bits = stored
        .integer("bits")?
        .unwrap_or(if algorithm == "rsa" { 3072 } else { 256 });
    let comment = stored.text("comment")?.unwrap_or_default();

    let derived = derive(facts, path);
    let public_path = format!("{path}.pub");
    let public_line = first_line(facts, &public_path);
    let mut findings = Findings::default();
    let mut key = String::new();
    if let Some(file) = files::file_or_nothing(facts, path, Want::Metadata)? {
        findings.compare_metadata(stored.metadata(Some("0600"))?, &file.entry.stat);
        let public_line = public_line?;
        let expected = format!("{algorithm} of {bits} bits");
        match derived? {
            Some(derived) => {
                key = first_two_words(&derived);
                findings.compare("key", &expected, describe(&key).as_deref());
                let line = single_spaced(&format!("{key} {comment}"));
                findings.compare(&public_path, &line, public_line.as_deref());
            }
            None => {
                key = first_two_words(&public_line.unwrap_or_default());
                findings.add_partial(
                    "key",
                    &expected,
                    "encrypted, damaged, or too open for ssh-keygen",
                );
            }
        }
    } else {
        findings.add(path, "a file", NONE);
    }
    let public_key = format!("{key} {comment}");
    let mut observed = Observed::default();
    observed.set(
        "public_key",
        Some(public_key.trim()).filter(|it| !it.is_empty()),
    );
    findings.conclude_with(stored, observed)
}

/// None if ssh-keygen does not take the file for a key.
fn derive(facts: &Facts, path: &str) -> Read<Option<String>> {
    let code = command::program(&["ssh-keygen", "-y", "-P", "", "-f", path]);
    let (status, output) = on_path::open(facts, path, command::probe(None, code))?;
    let text = String::from_utf8_lossy(output);
    match status {
        0 => Ok(Some(text.into_owned())),
        255 if text.contains("Load key ") && !text.contains("Permission denied") => Ok(None),
        _ => Err(command::failure("ssh-keygen", status, output)),
    }
}

/// Only a line that starts with a public key is given, since the file may hold the private one by mistake.
fn first_line(facts: &Facts, path: &str) -> Read<Option<String>> {
    let file = files::file_or_other(facts, path, Want::Content)?.ok();
    let Some(file) = file.filter(|file| file.entry.stat.file_type() == FileType::File) else {
        return Ok(None);
    };
    let text = String::from_utf8_lossy(file.whole_content(facts)?);
    let line = text.lines().next().map(single_spaced);
    Ok(line.filter(|line| PublicKey::from_openssh(&first_two_words(line)).is_ok()))
}

fn first_two_words(line: &str) -> String {
    Vec::from_iter(line.split_whitespace().take(2)).join(" ")
}

fn describe(key: &str) -> Option<String> {
    Some(match PublicKey::from_openssh(key).ok()?.key_data() {
        KeyData::Ed25519(_) => "ed25519 of 256 bits".to_owned(),
        KeyData::Rsa(key) => format!("rsa of {} bits", key.key_size()),
        KeyData::Ecdsa(key) => format!(
            "ecdsa of {} bits",
            key.curve().as_str().trim_start_matches("nistp")
        ),
        other => other.algorithm().to_string(),
    })
}
