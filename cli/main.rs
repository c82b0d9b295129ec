//! The `muster` command: flags in, a report and an exit code out.

mod args;
mod client;
mod commands;
mod config;
mod destination;
mod exit;
mod plan_file;
mod render;
mod reporting;
mod rewrite;
mod run;
mod runtime;
mod signals;
mod spelling;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use commands::{Cli, execute};
use exit::Exit;
use render::terminal;

/// russh reserves 77 KB of queues for each connection, and touches little of it. glibc would put
/// them in memory that is already resident.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let exit = parse_and_execute().unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        Exit::Failed
    });
    ExitCode::from(exit as u8)
}

fn parse_and_execute() -> anyhow::Result<Exit> {
    signals::install()?;
    let arguments = spelling::with_double_dashes(std::env::args_os(), &Cli::command());
    let matches = config::apply(Cli::command(), &arguments)?.try_get_matches_from(arguments);
    match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => execute(cli),
        // clap would exit 2, which here means drift.
        Err(usage) => {
            _ = usage.print();
            Ok(if usage.use_stderr() {
                Exit::Failed
            } else {
                Exit::Clean
            })
        }
    }
}
