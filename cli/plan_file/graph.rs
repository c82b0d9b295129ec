//! Which resources depend on which, and the order that follows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_state::Instance;

/// By resource address, without keys.
pub(crate) type Graph = BTreeMap<String, BTreeSet<String>>;

pub(crate) fn of_state(instances: &[Instance<'_>]) -> Graph {
    let mut graph = Graph::new();
    for alike in instances
        .chunk_by(|a, b| (a.resource(), a.dependencies()) == (b.resource(), b.dependencies()))
    {
        graph
            .entry(alike[0].resource().to_owned())
            .or_default()
            .extend(alike[0].dependencies().iter().cloned());
    }
    graph
}

/// A position for each resource, after all that it depends on. A state and a configuration that
/// disagree on the order can form a circle, which is broken where the walk meets it.
pub(crate) fn positions(graph: &Graph) -> HashMap<&str, usize> {
    let mut positions = HashMap::new();
    let mut seen = BTreeSet::new();
    let mut pending = Vec::from_iter(
        graph
            .keys()
            .rev()
            .map(|resource| (resource.as_str(), false)),
    );
    while let Some((resource, is_ready)) = pending.pop() {
        if is_ready {
            positions.insert(resource, positions.len());
        } else if seen.insert(resource) {
            pending.push((resource, true));
            pending.extend(
                graph
                    .get(resource)
                    .into_iter()
                    .flatten()
                    .rev()
                    .map(|next| (next.as_str(), false)),
            );
        }
    }
    positions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(edges: &[(&str, &str)]) -> String {
        let needs = |names: &str| names.chars().map(String::from).collect();
        let graph = edges
            .iter()
            .map(|(resource, names)| (resource.to_string(), needs(names)))
            .collect();
        let by_position: BTreeMap<usize, &str> = positions(&graph)
            .into_iter()
            .map(|(name, at)| (at, name))
            .collect();
        by_position.into_values().collect()
    }

    #[test]
    fn dependencies_come_first_and_a_circle_ends() {
        assert_eq!(
            order(&[("a", "cz"), ("b", ""), ("c", "z"), ("z", "")]),
            "zcab"
        );
        assert_eq!(order(&[("a", "b"), ("b", "a"), ("c", "c")]), "bac");
    }
}
