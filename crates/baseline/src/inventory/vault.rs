//! Ansible Vault, in its formats 1.1 and 1.2.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use aes::cipher::{KeyIvInit, StreamCipher};
use anyhow::{Context, ensure};
use muster_files as files;
use ring::{hmac, pbkdf2};

pub(super) const HEADER: &str = "$ANSIBLE_VAULT";
pub(super) const PASSWORD_ADVICE: &str = "Name the vault's password with --vault-password-file.";

const ITERATIONS: NonZeroU32 = NonZeroU32::new(10_000).unwrap();

#[derive(Default)]
pub(super) struct Vault {
    passwords: Vec<Vec<u8>>,
    /// Deriving a key takes milliseconds, and thousands of hosts may share one value.
    opened: Mutex<HashMap<String, Result<String, &'static str>>>,
}

impl Vault {
    /// `configured` are Ansible's own. One of those that is missing or a program is passed over, since the
    /// inventory may need none, and nobody has asked muster to run it.
    pub(super) fn new(named: &[PathBuf], configured: &[PathBuf]) -> anyhow::Result<Self> {
        let mut passwords = Vec::new();
        for path in named {
            let unusable = || format!("--vault-password-file {} cannot be used", path.display());
            passwords.push(password(path).with_context(unusable)?);
        }
        let configured = configured.iter().filter(|path| !is_program(path));
        passwords.extend(configured.filter_map(|path| password(path).ok()));
        Ok(Self {
            passwords,
            ..Self::default()
        })
    }

    pub(super) fn learn(&mut self, password: &[u8]) {
        self.passwords.push(password.to_vec());
    }

    /// An error completes "It is encrypted with Ansible Vault, and ...".
    pub(super) fn open(&self, text: &str) -> Result<String, &'static str> {
        if self.passwords.is_empty() {
            return Err("no password is given");
        }
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        let open = || {
            let envelope = Envelope::parse(text).ok_or("is damaged")?;
            let mut passwords = self.passwords.iter();
            let plain = passwords.find_map(|password| envelope.open(password));
            Ok(files::decode(&plain.ok_or("no password that is given opens it")?).0)
        };
        opened.entry(text.to_owned()).or_insert_with(open).clone()
    }
}

fn is_program(path: &Path) -> bool {
    let is_executable = path
        .metadata()
        .is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    // Some file systems mark every file as executable.
    let starts_as_one = |bytes: Vec<u8>| bytes.starts_with(b"#!") || bytes.starts_with(b"\x7fELF");
    is_executable && files::read_settings_bytes(path).is_ok_and(starts_as_one)
}

/// As in Ansible, a program is run, and prints it.
fn password(path: &Path) -> anyhow::Result<Vec<u8>> {
    let bytes = if is_program(path) {
        let mut program = Command::new(std::path::absolute(path)?);
        program.stdin(Stdio::inherit()).stderr(Stdio::inherit());
        let output = program.output()?;
        ensure!(output.status.success(), "it ended with {}", output.status);
        output.stdout
    } else {
        files::read_settings_bytes(path)?
    };
    let password = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    ensure!(!password.trim_ascii().is_empty(), "it gives no password");
    Ok(password.trim_ascii().to_vec())
}

struct Envelope {
    salt: Vec<u8>,
    tag: Vec<u8>,
    ciphertext: Vec<u8>,
}

impl Envelope {
    /// After the header comes hex, of three more lines of hex.
    fn parse(text: &str) -> Option<Self> {
        let (header, body) = text.trim_start().split_once('\n')?;
        if header.trim_end().split(';').nth(2) != Some("AES256") {
            return None;
        }
        let body = hex::decode(String::from_iter(body.split_whitespace())).ok()?;
        let mut lines = body.split(|byte| *byte == b'\n');
        let mut next = || hex::decode(lines.next()?).ok();
        Some(Self {
            salt: next()?,
            tag: next()?,
            ciphertext: next()?,
        })
    }

    fn open(&self, password: &[u8]) -> Option<Vec<u8>> {
        let mut keys = [0; 80];
        let algorithm = pbkdf2::PBKDF2_HMAC_SHA256;
        pbkdf2::derive(algorithm, ITERATIONS, &self.salt, password, &mut keys);
        let (cipher_key, rest) = keys.split_at(32);
        let (tag_key, counter) = rest.split_at(32);
        let tag_key = hmac::Key::new(hmac::HMAC_SHA256, tag_key);
        hmac::verify(&tag_key, &self.ciphertext, &self.tag).ok()?;

        let mut plain = self.ciphertext.clone();
        let mut cipher = ctr::Ctr128BE::<aes::Aes256>::new_from_slices(cipher_key, counter).ok()?;
        cipher.apply_keystream(&mut plain);
        let padding = usize::from(*plain.last()?);
        plain.truncate(plain.len().checked_sub(padding)?);
        Some(plain)
    }
}
