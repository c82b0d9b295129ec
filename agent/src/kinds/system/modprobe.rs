//! `conn3x_modprobe`: a kernel module, now and after a reboot.

use crate::kinds::shared::{Findings, Kind, NONE, Refreshed, Stored, Tested, generated};
use crate::probe::{Facts, Read, Stop, files, stat};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_modprobe",
    attributes: &["in_sync", "name", "params", "persistent", "state"],
    reads: "Whether it is loaded, its live parameters, and its two files for the next boot",
    tested: Tested::Partly {
        real: "its files",
        stand_in: "`/proc/modules` and `/sys/module`",
    },
    read,
    ..Kind::DEFAULT
};

const HEADING: &str = "# Written by Conn3x.";

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let name = stored.name("_-")?;
    let is_wanted = !stored.is_absent()?;
    let parameters = if is_wanted {
        stored.list("params")?
    } else {
        Vec::new()
    };
    let in_kernel = name.replace('-', "_");
    let modules = files::kernel_file(facts, "/proc/modules");
    let live = Vec::from_iter(
        parameters
            .iter()
            .map(|parameter| live_parameter(facts, &in_kernel, parameter)),
    );

    let mut findings = Findings::default();
    if stored.flag("persistent")? != Some(false) {
        let load = is_wanted.then(|| format!("{HEADING}\n{name}\n"));
        let options = (!parameters.is_empty())
            .then(|| format!("{HEADING}\noptions {name} {}\n", parameters.join(" ")));
        let compared =
            [("modules-load.d", load), ("modprobe.d", options)].map(|(folder, expected)| {
                let path = format!("/etc/{folder}/{name}.conf");
                match expected {
                    Some(expected) => {
                        generated::compare(stored, facts, &path, &expected, &mut findings).map(drop)
                    }
                    None => require_empty(facts, &path, &mut findings),
                }
            });
        compared.into_iter().collect::<Read<()>>()?;
    }
    let modules = modules?.ok_or_else(|| Stop::failed("the kernel has no /proc/modules"))?;
    let is_loaded = String::from_utf8_lossy(modules)
        .lines()
        .any(|line| line.split(' ').next() == Some(&in_kernel));
    findings.compare_flag("module", ["loaded", "not loaded"], is_wanted, is_loaded);
    for parameter in live {
        if let Some(Parameter { key, wanted, found }) = parameter?
            && normalise(wanted) != normalise(&found)
        {
            findings.add(&format!("parameter {key}"), wanted, &found);
        }
    }
    findings.conclude(stored)
}

fn require_empty(facts: &Facts, path: &str, findings: &mut Findings) -> Read<()> {
    let text = files::text(facts, path)?;
    if !text.is_empty() {
        findings.add(path, NONE, &text);
    }
    Ok(())
}

struct Parameter<'a> {
    key: &'a str,
    wanted: &'a str,
    found: String,
}

/// None if the kernel shows it to nobody.
fn live_parameter<'a>(
    facts: &Facts,
    module: &str,
    parameter: &'a str,
) -> Read<Option<Parameter<'a>>> {
    const READ_BY_OWNER: u32 = 0o400;
    let (key, wanted) = parameter
        .split_once('=')
        .filter(|(key, _)| !key.contains('/'))
        .ok_or_else(|| Stop::malformed("`params` has an entry that is not key=value"))?;
    let path = format!("/sys/module/{module}/parameters/{key}");
    let content = files::kernel_file(facts, &path);
    if stat::ask_target(facts, None, path.as_bytes())?.is_none_or(|it| it.mode & READ_BY_OWNER == 0)
    {
        return Ok(None);
    }
    let found = String::from_utf8_lossy(content?.unwrap_or_default())
        .trim()
        .to_owned();
    Ok(Some(Parameter { key, wanted, found }))
}

fn normalise(value: &str) -> &str {
    match value.to_lowercase().as_str() {
        "y" | "yes" | "true" | "on" => "1",
        "n" | "no" | "false" | "off" => "0",
        _ => value,
    }
}
