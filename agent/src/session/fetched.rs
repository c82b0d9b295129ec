//! The copies that `fetch` steps left on the machine that ran Conn3x.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use muster_proto::Unread;
use ring::digest;

use crate::settings::Settings;

/// The SHA-256 of each, by its name in the state. None if there is no such file.
pub(super) async fn hash_all(
    settings: &Settings,
    names: Vec<&str>,
) -> HashMap<String, Result<Option<String>, Unread>> {
    let mut hashes = HashMap::new();
    for name in names {
        hashes.insert(name.to_owned(), hash_named(settings, name).await);
    }
    hashes
}

async fn hash_named(settings: &Settings, name: &str) -> Result<Option<String>, Unread> {
    let path = settings.fetched_file(name)?;
    let hashing = tokio::task::spawn_blocking({
        let path = path.clone();
        move || hash(&path)
    });
    match hashing.await.unwrap_or_else(|error| Err(error.into())) {
        Ok(hash) => Ok(Some(hash)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Unread::unusable_file("fetched", &path, error)),
    }
}

fn hash(path: &Path) -> io::Result<String> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
    let mut context = digest::Context::new(&digest::SHA256);
    loop {
        let chunk = file.fill_buf()?;
        if chunk.is_empty() {
            return Ok(hex::encode(context.finish()));
        }
        context.update(chunk);
        let length = chunk.len();
        file.consume(length);
    }
}
