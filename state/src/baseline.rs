//! From an inventory and a watch list to a state.

/// How the `id` of every step in a baseline starts.
pub(crate) const ID_PREFIX: &str = "muster-baseline-1/";
