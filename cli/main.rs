//! The `muster` command: flags in, a report and an exit code out.

mod args;
mod drift;
mod explain;
mod local;
mod report;
mod run;
mod spelling;
mod terminal;
mod tolerance;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use args::{Cli, Command};

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Clean = 0,
    Failed = 1,
    Drift = 2,
}

fn main() -> ExitCode {
    let arguments = spelling::with_double_dashes(std::env::args_os(), &Cli::command());
    let exit = match Cli::try_parse_from(arguments) {
        Ok(cli) => execute(cli).unwrap_or_else(|error| {
            terminal::error(&format!("{error:#}"));
            Exit::Failed
        }),
        // clap would exit 2, which here means drift.
        Err(usage) => {
            _ = usage.print();
            if usage.use_stderr() { Exit::Failed } else { Exit::Clean }
        }
    };
    ExitCode::from(exit as u8)
}

fn execute(cli: Cli) -> anyhow::Result<Exit> {
    if cli.no_color {
        anstream::ColorChoice::Never.write_global();
    }
    match cli.command {
        Command::Drift(arguments) => return drift::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "muster", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(Exit::Clean)
}
