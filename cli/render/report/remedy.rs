//! The narrowest `conn3x apply` that covers the drift and still fits on a command line.

use std::collections::BTreeSet;

use muster_proto::Step;

const MAX_HOSTS: usize = 50;
const MAX_TARGETS: usize = 10;

/// Each is a sentence, and the commands that it announces.
pub(super) fn remedies<'a>(
    drifted: impl Iterator<Item = &'a Step>,
    has_upgrades: bool,
) -> Vec<(&'static str, String)> {
    let (recorded, managed): (Vec<_>, Vec<_>) =
        drifted.partition(|step| muster_baseline::holds(&step.resource));
    let put_back = options(managed.into_iter()).map(|options| {
        (
            "Run conn3x plan to see what Conn3x would change. To put the drift back:",
            format!("conn3x apply{options}"),
        )
    });
    let (sentence, selection) = if has_upgrades {
        (
            "To accept the upgrades into the baseline, and nothing else:",
            "--upgrades",
        )
    } else {
        (
            "To accept changes into the baseline, by --cause, by --subject or --all:",
            "--cause ID",
        )
    };
    let accept = (
        sentence,
        format!("muster plan STATE --out FILE && muster accept FILE {selection} --reason TEXT"),
    );
    put_back
        .into_iter()
        .chain(recorded.first().map(|_| accept))
        .collect()
}

/// The command's options, quoted for a shell, each after a space. None without drift.
fn options<'a>(drifted: impl Iterator<Item = &'a Step>) -> Option<String> {
    let steps: Vec<&Step> = drifted.collect();
    steps.first()?;
    let option = |name: &str, value: &str| {
        format!(" -{name}={}", shlex::try_quote(value).unwrap_or_default())
    };

    let fits_a_pattern = |step: &&Step| {
        step.in_inventory
            && step.host.starts_with(char::is_alphanumeric)
            && step
                .host
                .chars()
                .all(|c| c.is_alphanumeric() || "._-@".contains(c))
    };
    let hosts: BTreeSet<String> = steps.iter().map(|step| format!("={}", step.host)).collect();
    if hosts.len() <= MAX_HOSTS && steps.iter().all(fits_a_pattern) {
        return Some(option("limit", &Vec::from_iter(hosts).join(",")));
    }

    // Without its keys, the address of a step in a module with instances would match nothing.
    let widest = |step: &&'a Step| {
        if step.address.starts_with(&step.resource) {
            step.resource.as_str()
        } else {
            step.address.as_str()
        }
    };
    let instances: BTreeSet<&str> = steps.iter().map(|step| step.address.as_str()).collect();
    let targets = [instances, steps.iter().map(widest).collect()]
        .into_iter()
        .find(|it| it.len() <= MAX_TARGETS);
    Some(
        targets
            .into_iter()
            .flatten()
            .map(|address| option("target", address))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use muster_proto::Shape;

    fn check(hosts: impl IntoIterator<Item: ToString>) -> Option<String> {
        let step = |host: String| Step {
            address: format!("conn3x_file.a__b[\"{host}\"]").into(),
            host: host.into(),
            shape: Shape {
                resource: "conn3x_file.a__b".into(),
                in_inventory: true,
                ..Shape::default()
            }
            .into(),
            ..Step::default()
        };
        options(
            hosts
                .into_iter()
                .map(|host| step(host.to_string()))
                .collect::<Vec<_>>()
                .iter(),
        )
    }

    #[test]
    fn conn3x_is_not_asked_to_put_a_baseline_back() {
        let step = Step {
            shape: Shape {
                resource: "conn3x_file.muster_baseline__files".into(),
                ..Shape::default()
            }
            .into(),
            ..Step::default()
        };
        assert!(
            matches!(&remedies([&step].into_iter(), false)[..], [(_, command)] if command.starts_with("muster plan"))
        );
    }

    #[test]
    fn the_command_is_short_and_safe_to_paste() {
        assert_eq!(check([""; 0]), None);
        assert_eq!(
            check(["web2", "web1", "web2"]).unwrap(),
            " -limit='=web1,=web2'"
        );
        assert_eq!(check(0..300).unwrap(), " -target=conn3x_file.a__b");
        let words = shlex::split(&check(["a,'$(b)"]).unwrap()).unwrap();
        assert_eq!(words, [r#"-target=conn3x_file.a__b["a,'$(b)"]"#]);
    }
}
