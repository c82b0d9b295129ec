//! `plan`, `show` and `apply`.
