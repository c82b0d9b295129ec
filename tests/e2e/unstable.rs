//! Tests that need programs which Debian 12 lacks. Only `tests/unstable` runs them.

mod openssh;
mod tools;

use muster_lab::Lab;

fn lab() -> Lab {
    Lab::unstable(crate::MUSTER)
}
