//! What a check needs to know of a baseline. Recording one is `muster-baseline`'s job.

use serde::Deserialize;
use serde_json::Value;

use crate::StateFile;

/// The circuit that its steps seem to be of, and the name of its output.
pub const CIRCUIT: &str = "muster_baseline";

/// Whether the resource at this address, which has no keys, is a baseline's. Conn3x knows nothing of those.
pub fn holds(resource: &str) -> bool {
    resource
        .rsplit('.')
        .next()
        .and_then(|name| name.strip_prefix(CIRCUIT))
        .is_some_and(|list| list.starts_with("__"))
}

/// A warning for every check of a baseline that lacks some of what it was meant to hold.
pub(crate) fn incompleteness(file: &StateFile) -> Option<String> {
    #[derive(Deserialize)]
    struct Outline {
        outputs: Value,
    }
    let outputs = file.parse::<Outline>().ok()?.outputs;
    let hosts = Vec::<String>::deserialize(&outputs[CIRCUIT]["value"]["left_out"])
        .ok()
        .filter(|it| !it.is_empty())?;
    Some(format!(
        "This baseline lacks what could not be read on {}, so that is not checked. Record it again.",
        hosts.join(", ")
    ))
}
