//! Each kind of step beyond the core, against the real tools.
