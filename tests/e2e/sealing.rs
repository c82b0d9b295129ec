//! Looks for secrets in stored files. A plain search would miss those that are only compressed.

use muster_lab::Lab;
use serde_json::Value;

use crate::lab;

/// How an elliptic-curve key in PKCS #8 starts, which is how the authority's key would be stored unsealed.
pub(crate) const PRIVATE_KEY: &str = r"\x02\x01\x00\x30.\x06\x07\x2a\x86\x48\xce\x3d\x02\x01";

/// Prints a file, and then each zstd frame in it, decoded.
const UNPACK: &str = r#"unpack() {
  cat "$1"
  for offset in $(grep -obaP '\x28\xb5\x2f\xfd' "$1" | cut -d : -f 1); do
    tail -c "+$((offset + 1))" "$1" | zstd -dcq 2>/dev/null || true
  done
}"#;

/// Those of `files` that hold a match of the Perl pattern, plain or compressed. Each file must exist.
#[track_caller]
fn revealing(lab: &Lab, files: &str, pattern: &str) -> String {
    lab.sh(&format!(
        r#"{UNPACK}
           zstd --version >/dev/null
           for file in {files}; do
             unpack "$file" >unpacked
             if grep -qaP '{pattern}' unpacked; then echo "$file"; else [ $? = 1 ]; fi
           done"#
    ))
}

#[track_caller]
pub(crate) fn assert_sealed(lab: &Lab, files: &str, patterns: &[&str]) {
    for pattern in patterns {
        assert_eq!(
            revealing(lab, files, pattern),
            "",
            "{pattern} can be read without the cluster key"
        );
    }
}

#[test]
#[ignore = "needs the lab"]
fn the_search_sees_through_compression_and_knows_a_key() {
    let lab = lab();
    lab.sh("(echo before; (seq 5000; yes telltale | head -n 50; seq 5000 | tr 0-9 a-j) | zstd; echo after) >packed
            seq 5000 | zstd >harmless");
    let cluster = lab.cluster(1, "");
    let credentials: Value = lab.sh(&format!("cat {}", cluster.admin)).parse().unwrap();
    lab.append("key.pem", credentials["key"].as_str().unwrap());
    lab.sh("grep -v PRIVATE key.pem | base64 --decode --ignore-garbage >key");
    assert_eq!(lab.sh("grep -c telltale packed || true"), "0");
    assert_eq!(revealing(&lab, "packed harmless key", "telltale"), "packed");
    assert_eq!(revealing(&lab, "packed harmless key", PRIVATE_KEY), "key");
}
