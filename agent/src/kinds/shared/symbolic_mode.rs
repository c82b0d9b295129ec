//! Symbolic modes, such as `u=rwX,go-w`, in the form that Conn3x accepts.

use crate::probe::stat::FileType;

const STICKY: u32 = 0o1000;

/// The permissions that `symbolic` would give an entry of `mode`; none if it is not symbolic.
pub(crate) fn apply(symbolic: &str, mode: u32) -> Option<u32> {
    let is_directory = FileType::of(mode) == FileType::Directory;
    symbolic
        .split(',')
        .try_fold(mode & 0o7777, |permissions, clause| {
            let (classes, rest) =
                clause.split_at(clause.find(['=', '+', '-']).filter(|&at| at > 0)?);
            let (operator, rights) = rest.split_at(1);
            let classes = union(classes, |class| match class {
                'u' => Some(0o4700),
                'g' => Some(0o2070),
                'o' => Some(0o1007),
                'a' => Some(0o7777),
                _ => None,
            })?;
            let rights = union(rights, |right| match right {
                'r' => Some(0o444),
                'w' => Some(0o222),
                'x' => Some(0o111),
                'X' => Some(if is_directory || permissions & 0o111 != 0 {
                    0o111
                } else {
                    0
                }),
                _ => None,
            })? & classes;
            // `=` spares the setuid and setgid bits of a directory.
            let cleared = if is_directory {
                classes & (STICKY | 0o777)
            } else {
                classes
            };
            Some(match operator {
                "+" => permissions | rights,
                "-" => permissions & !rights,
                _ => permissions & !cleared | rights,
            })
        })
}

fn union(letters: &str, bits: impl Fn(char) -> Option<u32>) -> Option<u32> {
    letters
        .chars()
        .try_fold(0, |all, letter| Some(all | bits(letter)?))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn octal_and_unknown_forms_are_not_symbolic() {
        for mode in ["0755", "", "=r", "u+s", "u=r,"] {
            assert_eq!(apply(mode, 0o100_644), None, "{mode}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn chmod_agrees(
            symbolic in "[ugoa]{1,2}[=+-][rwxX]{0,3}(,[ugoa]{1,2}[=+-][rwxX]{0,3}){0,2}",
            permissions in 0..0o10000u32,
            is_directory: bool,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("entry");
            if is_directory { fs::create_dir(&path) } else { fs::write(&path, "") }.unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(permissions)).unwrap();
            let before = path.metadata().unwrap().mode();
            let chmod = std::process::Command::new("chmod").arg(&symbolic).arg(&path).status();
            prop_assert!(chmod.unwrap().success());
            let after = path.metadata().unwrap().mode() & 0o7777;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
            prop_assert_eq!(apply(&symbolic, before), Some(after));
        }
    }
}
