//! Drift that someone has accepted for a time.
