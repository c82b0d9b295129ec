//! The backup file: a line that names the format, the parts of a snapshot, and a SHA-256 of both.
//!
//! Each part is sealed, since a revoked controller knows the key of what was stored in its time.

use std::io;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use muster_link::sha256;
use prost::Message;
use ring::digest;

use super::convert::{Assembly, snapshot_parts};
use crate::store::ledger::Ledger;
use crate::store::migrate::{self, FORMAT};
use crate::store::sealed::Sealed;
use crate::store::vault::{Vault, WRONG_KEY};
use crate::wire::SnapshotPart;

const MAGIC: &str = "muster-backup ";

/// Gives `send` the file, in pieces.
pub(crate) fn write(
    vault: &Vault,
    ledger: Ledger,
    mut send: impl FnMut(Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    let mut checksum = digest::Context::new(&digest::SHA256);
    let mut add = |piece: Vec<u8>| {
        checksum.update(&piece);
        send(piece)
    };
    add(format!("{MAGIC}{FORMAT}\n").into_bytes())?;
    for part in snapshot_parts(SnapshotPart::default(), ledger) {
        add(vault
            .seal(part?.encode_to_vec())
            .encode_length_delimited_to_vec())?;
    }
    send(checksum.finish().as_ref().to_vec())
}

pub(crate) fn read(vault: &Vault, path: &Path) -> anyhow::Result<Ledger> {
    let read = || {
        let bytes = std::fs::read(path)?;
        let versioned = bytes
            .strip_prefix(MAGIC.as_bytes())
            .context("it was not written by `muster backup`")?;
        let format = versioned
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or(versioned);
        ensure!(
            str::from_utf8(format).is_ok_and(migrate::is_readable),
            "it has a newer format. Restore it with a newer muster"
        );
        let Some((body, _)) = bytes
            .split_last_chunk::<32>()
            .filter(|(body, checksum)| sha256(body) == *checksum)
        else {
            bail!("it is cut off or damaged. Use another copy");
        };
        let mut rest = body
            .get(MAGIC.len() + format.len() + 1..)
            .context("it is empty")?;
        let mut assembly = Assembly::default();
        while !rest.is_empty() {
            let part = if migrate::has_plain_parts(format) {
                SnapshotPart::decode_length_delimited(&mut rest)?
            } else {
                let sealed = Vec::<u8>::decode_length_delimited(&mut rest)?;
                vault.open_message(&sealed).ok().context(WRONG_KEY)?
            };
            if let Some(chunk) = assembly.add(part) {
                assembly
                    .chunks
                    .insert(chunk.hash, Sealed::InMemory(chunk.sealed));
            }
        }
        Ok(assembly.finish()?)
    };
    read().with_context(|| format!("the backup {} cannot be used", path.display()))
}
