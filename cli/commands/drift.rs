//! `muster drift`.

use crate::args::input::Input;
use crate::args::{Expected, Output, Reading, Remote};
use crate::exit::Exit;
use crate::reporting;
use crate::run;
use crate::runtime::block_on;

const HELP: &str = "\
Exit codes:
  0  every step was read, and nothing drifted
  1  a step was not read, or the command failed; drift that was found is still listed
  2  every step was read, and something drifted

Examples:
  muster drift
  muster drift --state-command 'conn3x state pull' --report drift.json
  muster drift prod.tfstate --limit 'web*,!web3' --allow-unreachable 2%";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub(crate) struct Arguments {
    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    expected: Expected,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    remote: Remote,

    #[command(flatten)]
    output: Output,
}

pub(crate) fn run(arguments: &Arguments) -> anyhow::Result<Exit> {
    let inputs = [
        arguments.input.files(),
        arguments.expected.inventory.clone(),
        arguments.reading.files(&arguments.remote),
    ];
    reporting::deliver(&arguments.output, &inputs.concat(), || {
        let origin = arguments.input.origin()?;
        let state = origin.fetch()?;
        let ssh_configs = arguments.reading.ssh_configs();
        let mut manifest = arguments.input.compile(
            &state,
            &arguments.remote.place,
            ssh_configs,
            arguments.expected.hosts()?.as_ref(),
        )?;
        muster_state::require_steps(&state, &manifest)?;
        // A large state need not stay in memory while hosts are read.
        drop(state);
        let options = arguments.reading.run_options(&arguments.remote);
        let results = block_on(run::read_hosts(
            &manifest,
            &arguments.reading,
            &arguments.remote,
            options,
            run::UNOBSERVED,
        ))?;
        origin.look_again(&mut manifest);
        Ok((manifest, results))
    })
}
