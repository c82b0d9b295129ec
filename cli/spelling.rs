//! OpenTofu's spelling of long flags: `-parallelism=10` for `--parallelism=10`.

use std::ffi::OsString;

pub(crate) fn with_double_dashes(
    arguments: impl Iterator<Item = OsString>,
    command: &clap::Command,
) -> Vec<OsString> {
    let mut names = vec!["help", "version"];
    collect_long_flags(command, &mut names);
    let mut flags_ended = false;
    let respell = |argument: OsString| {
        flags_ended |= argument == "--";
        let text = argument.to_string_lossy();
        let name = text
            .strip_prefix('-')
            .and_then(|flag| flag.split('=').next());
        let mut respelt = OsString::from(
            if !flags_ended && name.is_some_and(|it| names.contains(&it)) {
                "-"
            } else {
                ""
            },
        );
        respelt.push(&argument);
        respelt
    };
    arguments.map(respell).collect()
}

fn collect_long_flags<'a>(command: &'a clap::Command, names: &mut Vec<&'a str>) {
    names.extend(command.get_arguments().filter_map(clap::Arg::get_long));
    command
        .get_subcommands()
        .for_each(|subcommand| collect_long_flags(subcommand, names));
}
