//! The bytes of a plan file: a line with the version, a line with how its key is derived or `null`,
//! the body, and the SHA-256 of all three. The body is compressed, and then sealed if there is a key.

use std::borrow::Cow;

use anyhow::{Context, anyhow, bail, ensure};
use muster_link::sha256;
use muster_state::{Cipher, Environment};
use ring::digest;

const MAGIC: &str = "muster-plan ";
const VERSION: &str = "2";
/// Its results hold every value whole, which version 2 allows too.
const OLDER_VERSION: &str = "1";
/// Of the file, and of all that it holds besides the state.
pub(crate) const MAX_BYTES: u64 = 4 << 30;

pub(crate) const DAMAGED: &str = "it is damaged. Copy it again in binary mode, or plan again";

/// A file's bytes in pieces, so that the state's need no copy.
pub(crate) type Pieces<'a> = Vec<Cow<'a, [u8]>>;

/// `body` is zstd frames.
pub(crate) fn pack<'a>(body: Pieces<'a>, cipher: Option<&Cipher>) -> anyhow::Result<Pieces<'a>> {
    let heading = format!(
        "{MAGIC}{VERSION}\n{}\n",
        serde_json::to_string(&cipher.map(Cipher::meta))?
    );
    let mut pieces = vec![heading.into_bytes().into()];
    match cipher {
        Some(cipher) => pieces.push(cipher.seal(body.concat()).into()),
        None => pieces.extend(body),
    }
    let mut checksum = digest::Context::new(&digest::SHA256);
    for piece in &pieces {
        checksum.update(piece);
    }
    pieces.push(checksum.finish().as_ref().to_vec().into());
    check_size(pieces.iter().map(|piece| piece.len()).sum())?;
    Ok(pieces)
}

/// No plan is written that could not be opened.
pub(crate) fn check_size(bytes: usize) -> anyhow::Result<()> {
    ensure!(
        bytes as u64 <= MAX_BYTES,
        "the plan would be past the limit of {} GiB. Plan a part of the fleet with --limit",
        MAX_BYTES >> 30
    );
    Ok(())
}

/// The body's zstd frames, and their key if they were encrypted.
pub(crate) fn unpack<'a>(
    bytes: &'a [u8],
    environment: &Environment,
) -> anyhow::Result<(Cow<'a, [u8]>, Option<Cipher>)> {
    if !bytes.starts_with(MAGIC.as_bytes()) {
        match bytes.starts_with(b"PK") {
            true => bail!(
                "it is not muster's but a ZIP file, as Conn3x's own plans are. Use `conn3x show` for those"
            ),
            false => bail!(
                "it is no plan of muster's, or is damaged. Make one with `muster plan --out FILE`"
            ),
        }
    }
    let intact = bytes
        .split_last_chunk::<32>()
        .filter(|(content, checksum)| sha256(content) == **checksum);
    let (content, _) =
        intact.with_context(|| format!("its checksum does not match, so {DAMAGED}"))?;
    let mut parts = content
        .get(MAGIC.len()..)
        .context(DAMAGED)?
        .splitn(3, |&byte| byte == b'\n');
    let version = String::from_utf8_lossy(parts.next().context(DAMAGED)?);
    if version != VERSION && version != OLDER_VERSION {
        bail!(
            "it has format version {version:.20}, and this muster reads {VERSION}. Use the muster that made it"
        );
    }
    let (meta, body) = parts.next().zip(parts.next()).context(DAMAGED)?;
    let opened = serde_json::from_slice::<Option<_>>(meta)
        .context(DAMAGED)?
        .map(|meta| Cipher::open(meta, body, environment));
    let opened = opened
        .transpose()
        .map_err(|how| anyhow!("it is encrypted {how}"))?;
    Ok(match opened {
        Some((cipher, plain)) => (plain.into(), Some(cipher)),
        None => (body.into(), None),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_byte_changed_or_lost_is_refused() {
        let unpack = |bytes: &[u8]| {
            unpack(bytes, &Environment::default()).map(|(body, _)| body.into_owned())
        };
        let bytes = pack(vec![b"a record\n".into(), b"and a state".into()], None)
            .unwrap()
            .concat();
        assert_eq!(unpack(&bytes).unwrap(), b"a record\nand a state");
        for position in 0..bytes.len() {
            assert!(unpack(&bytes[..position]).is_err());
            for difference in 1..=u8::MAX {
                let mut changed = bytes.clone();
                changed[position] ^= difference;
                assert!(
                    unpack(&changed)
                        .unwrap_err()
                        .to_string()
                        .contains("damaged"),
                    "{position}"
                );
            }
        }
    }

    #[test]
    fn a_later_format_is_named() {
        let content = b"muster-plan 3\nanything";
        let error = unpack(
            &[content, &sha256(content)[..]].concat(),
            &Environment::default(),
        )
        .err()
        .unwrap();
        assert!(error.to_string().contains("format version 3"), "{error}");
    }
}
