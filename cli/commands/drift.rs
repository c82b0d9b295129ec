//! `muster drift`.

use crate::args::Drift;
use crate::render::report;
use crate::{Exit, block_on, run};

pub(crate) fn run(arguments: &Drift) -> anyhow::Result<Exit> {
    report::deliver(&arguments.output, &arguments.input.state, || {
        let origin = arguments.input.origin()?;
        let mut manifest = arguments
            .input
            .compile_from(&origin.fetch()?, &arguments.remote.place)?;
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
