//! Files on this machine: bounded reads, private atomic writes, and the TOML that people write.

mod read;
pub mod toml;
mod write;

pub use read::{
    decode, expand_home, read, read_at_most, read_open, read_settings, read_settings_bytes,
    too_large,
};
pub use write::{
    create_private, ensure_writable, lock_folder, rewrite_private, write_private,
    write_private_pieces,
};
