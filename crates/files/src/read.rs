//! Local files that people write: keys, known_hosts and ssh_config.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The size limit of every such file but the state.
const MAX_SETTINGS_BYTES: u64 = 64 << 20;

/// Expands a leading `~` or `~/`. Like Conn3x, it leaves `~user` alone.
pub fn expand_home(path: &str) -> PathBuf {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// Reads a key, known_hosts or ssh_config file. Invalid bytes become U+FFFD.
pub fn read_settings(path: &Path) -> io::Result<String> {
    Ok(decode(&read_settings_bytes(path)?).0)
}

pub fn read_settings_bytes(path: &Path) -> io::Result<Vec<u8>> {
    read(path, MAX_SETTINGS_BYTES)
}

pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    read_open(&File::open(path)?, limit)
}

/// Refuses a large file without reading it.
pub fn read_open(file: &File, limit: u64) -> io::Result<Vec<u8>> {
    match file.metadata()?.len() {
        size if size > limit => Err(too_large(limit)),
        size => {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(size as usize)?;
            fill(bytes, file, limit)
        }
    }
}

pub fn read_at_most(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    fill(Vec::new(), source, limit)
}

fn fill(mut bytes: Vec<u8>, source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    source.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(too_large(limit));
    }
    Ok(bytes)
}

pub fn too_large(limit: u64) -> io::Error {
    let message = format!("it is larger than the limit of {} MiB", limit >> 20);
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}

/// UTF-8, or whatever a byte order mark says. The flag tells whether any bytes were invalid.
pub fn decode(bytes: &[u8]) -> (String, bool) {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    (text.into_owned(), had_errors)
}
