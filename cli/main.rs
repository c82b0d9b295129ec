//! The `muster` command: flags in, a report and an exit code out.

mod args;
mod commands;
mod config;
mod plan_file;
mod render;
mod run;
mod spelling;

use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};
use muster_drift::Conclusion;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use args::{Cli, Command};
use commands::{
    apply, baseline, central, cluster, drift, explain, plan, runs, serve, show, status,
};
use render::terminal;

/// russh reserves 77 KB of queues for each connection, and touches little of it. glibc would put
/// them in memory that is already resident.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Clean = 0,
    Failed = 1,
    Drift = 2,
}

impl From<Conclusion> for Exit {
    fn from(conclusion: Conclusion) -> Self {
        match conclusion {
            Conclusion::Incomplete => Self::Failed,
            Conclusion::Drifted => Self::Drift,
            Conclusion::Clean => Self::Clean,
        }
    }
}

fn main() -> ExitCode {
    let exit = parse_and_execute().unwrap_or_else(|error| {
        terminal::error(&format!("{error:#}"));
        Exit::Failed
    });
    ExitCode::from(exit as u8)
}

fn parse_and_execute() -> anyhow::Result<Exit> {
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

fn execute(cli: Cli) -> anyhow::Result<Exit> {
    if cli.no_color {
        anstream::ColorChoice::Never.write_global();
    }
    match cli.command {
        Command::Drift(arguments) => return drift::run(&arguments),
        Command::Plan(arguments) => return plan::run(&arguments),
        Command::Show(arguments) => show::run(&arguments)?,
        Command::Apply(arguments) => apply::run(&arguments)?,
        Command::Baseline(arguments) => return baseline::run(&arguments),
        Command::Central(command) => return central::run(command),
        Command::Runs(arguments) => return runs::run(&arguments),
        Command::Explain(arguments) => explain::run(&arguments)?,
        Command::Controller(arguments) => block_on(serve::controller(arguments))?,
        Command::Agent(arguments) => block_on(serve::agent(arguments))?,
        Command::Token(arguments) => block_on(cluster::token(arguments))?,
        Command::Login(arguments) => block_on(cluster::login(arguments))?,
        Command::Status(arguments) => block_on(status::run(arguments))?,
        Command::Revoke(arguments) => block_on(cluster::revoke(arguments))?,
        Command::Backup(arguments) => block_on(cluster::backup(arguments))?,
        Command::RotateCa(arguments) => block_on(cluster::rotate_ca(arguments))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "muster", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(Exit::Clean)
}

/// Runs the part of a command that uses the network.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // The usual soft limit of 1024 would make hosts wait in turn. Failing to raise it is no error.
    let maximum = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );

    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(work);
    // A DNS look-up that hangs cannot be stopped, and must not hold up the exit.
    runtime.shutdown_timeout(Duration::from_millis(200));
    outcome
}
