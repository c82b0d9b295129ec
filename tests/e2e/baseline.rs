//! `muster baseline`.
