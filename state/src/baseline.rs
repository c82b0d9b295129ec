//! From an inventory and a watch list to a state.
