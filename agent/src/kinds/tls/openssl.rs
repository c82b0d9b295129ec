//! Files that openssl reads.

use std::io::Cursor;

use x509_parser::pem::Pem;

use crate::kinds::shared::{Findings, NONE, Stored};
use crate::probe::files::Want;
use crate::probe::{Facts, Read, command, files, on_path, stat};

/// Prints nothing for a file that is not what it should be, as long as openssl itself works.
const CONVERT: &str = r#"
    [ -r "$1" ] || { echo "$1: Permission denied" && exit 1; }
    openssl "$2" -in "$1" $3 2>/dev/null
    case $? in 0) ;; 1) quietly openssl version >/dev/null ;; *) exit ;; esac"#;

pub(super) const ATTRIBUTES: &[&str] = &["group", "in_sync", "mode", "owner", "path"];

#[derive(Clone, Copy)]
pub(super) enum Content {
    PrivateKey,
    Request,
    Certificate,
}

/// The public part of a file.
pub(super) struct Public {
    pub pem: String,
    pub der: Vec<u8>,
}

pub(super) struct File {
    pub stat: stat::Stat,
    /// None if openssl cannot read it without a passphrase.
    pub public: Option<Public>,
}

pub(super) fn ask(facts: &Facts, path: &str, content: Content) -> Read<Option<File>> {
    let (command, options) = match content {
        Content::PrivateKey => ("pkey", "-passin pass: -pubout"),
        Content::Request => ("req", ""),
        Content::Certificate => ("x509", ""),
    };
    let code = command::shell(&[CONVERT], &[path, command, options]);
    let answer = on_path::open(facts, path, command::probe(None, code));
    let Some(file) = files::file_or_nothing(facts, path, Want::Metadata)? else {
        return Ok(None);
    };
    let pem = command::text("openssl", answer)?.into_owned();
    let public = Pem::read(Cursor::new(&pem)).ok().map(|(block, _)| Public {
        der: block.contents,
        pem,
    });
    Ok(Some(File {
        stat: file.entry.stat,
        public,
    }))
}

/// The public part of the step's own file. It notes what is wrong with that file, but for its content.
pub(super) fn read_own(
    stored: Stored<'_>,
    facts: &Facts,
    content: Content,
    findings: &mut Findings,
) -> Read<Option<Public>> {
    let path = stored.path()?;
    let (description, default_mode) = match content {
        Content::PrivateKey => ("a private key without a passphrase", "0600"),
        Content::Request => ("a certificate request", "0644"),
        Content::Certificate => ("a certificate", "0644"),
    };
    let Some(file) = ask(facts, path, content)? else {
        findings.add(path, description, NONE);
        return Ok(None);
    };
    findings.compare_metadata(stored.metadata(Some(default_mode))?, &file.stat);
    if file.public.is_none() {
        findings.add_partial(path, description, "something else");
    }
    Ok(file.public)
}
