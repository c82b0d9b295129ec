//! The HMAC key of write-only files, and sudo passwords. Neither leaves the agent.

use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use muster_files as files;
use muster_proto::{Reason, Unread};
use ring::hmac;

const MIN_KEY_BYTES: usize = 32;

pub(crate) struct HmacKey {
    key: hmac::Key,
    id: String,
    pub warning: Option<String>,
}

impl HmacKey {
    /// Finds the key where Conn3x does.
    pub(crate) fn load() -> Result<Self, Unread> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        if let Some(key) = variable("CONN3X_HMAC_KEY") {
            return Self::new(&key.into_vec(), "CONN3X_HMAC_KEY");
        }
        let config = variable("XDG_CONFIG_HOME").map(PathBuf::from);
        let path = config
            .unwrap_or_else(|| files::expand_home("~/.config"))
            .join("conn3x/hmac.key");
        let name = path.display().to_string();
        let bytes = files::read_settings_bytes(&path).map_err(|error| {
            key_problem(format!("The HMAC key {name} cannot be read: {error}."))
        })?;
        let mut key = Self::new(bytes.trim_ascii(), &name)?;
        if path
            .metadata()
            .is_ok_and(|metadata| metadata.permissions().mode() & 0o044 != 0)
        {
            key.warning = Some(format!(
                "Others can read the HMAC key {name}. Give it mode 600."
            ));
        }
        Ok(key)
    }

    pub(crate) fn new(key: &[u8], source: &str) -> Result<Self, Unread> {
        if key.len() < MIN_KEY_BYTES {
            return Err(key_problem(format!(
                "The HMAC key in {source} is shorter than {MIN_KEY_BYTES} bytes."
            )));
        }
        Ok(Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, key),
            id: hex::encode(&muster_link::sha256(key)[..4]),
            warning: None,
        })
    }

    /// Under another key every file would look changed.
    pub(crate) fn check_wrote(&self, stored: &str) -> Result<(), Unread> {
        match stored.split(':').collect::<Vec<_>>()[..] {
            ["hmac-sha256", id, _] if id == self.id => Ok(()),
            ["hmac-sha256", id, _] => Err(key_problem(format!(
                "State was written with the HMAC key of id {id}, and this one has id {}.",
                self.id
            ))),
            _ => Err(Unread::malformed(
                "its HMAC is not of the form hmac-sha256:ID:HMAC",
            )),
        }
    }

    pub(crate) fn sign(&self, path: &str, content: &[u8]) -> String {
        let mut context = hmac::Context::with_key(&self.key);
        for part in [path.as_bytes(), b"\0", content] {
            context.update(part);
        }
        format!("hmac-sha256:{}:{}", self.id, hex::encode(context.sign()))
    }
}

fn key_problem(detail: String) -> Unread {
    Unread::new(
        Reason::Settings,
        detail,
        "Write-only files and values need the key that Conn3x applied them with, in CONN3X_HMAC_KEY or ~/.config/conn3x/hmac.key.",
    )
}

pub(crate) fn sudo_password(path: &Path) -> Result<String, Unread> {
    let text = files::read_settings(path)
        .map_err(|error| Unread::unusable_file("sudo password", path, error))?;
    let password = text.trim_end_matches(['\r', '\n']);
    // sudo takes one line. The shell behind it would run the others.
    if password.contains('\n') {
        return Err(Unread::unusable_file(
            "sudo password",
            path,
            "it has more than one line",
        ));
    }
    Ok(password.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hmac_covers_the_path_and_the_content() {
        let key = HmacKey::new("0123456789abcdef".repeat(4).as_bytes(), "test").unwrap();
        assert_eq!(
            key.sign("/etc/example/token", b"example-token\n"),
            "hmac-sha256:a8ae6e6e:c64caf08ff64fce1adc83a0bdf58c703831f0f66b9eb6d53ddf65d1d2e98715b"
        );
        let other = key.check_wrote("hmac-sha256:00000000:ab").unwrap_err();
        assert!(other.detail.contains("00000000") && other.detail.contains("a8ae6e6e"));
    }
}
