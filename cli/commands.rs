//! The commands. Each has a file with its flags and its help.

mod accept;
mod agent;
mod apply;
mod audit;
mod backup;
mod baseline;
mod compare;
mod controller;
mod drift;
mod events;
mod explain;
mod find;
mod login;
mod manual;
mod plan;
mod project;
mod readmit;
mod recorded;
mod revoke;
mod rotate_ca;
mod runs;
mod schema;
mod show;
mod sign_in;
mod status;
mod token;

use clap::{CommandFactory, Parser, Subcommand};

use crate::exit::Exit;
use crate::render::terminal;
use crate::runtime::block_on;

/// Finds what changed on the hosts in a Conn3x state. It never changes a host.
#[derive(Parser)]
#[command(name = "muster", version, max_term_width = 100)]
#[command(
    after_help = "Every long flag also works with one dash, as in OpenTofu: -parallelism=10."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print no colours (NO_COLOR does the same)
    #[arg(long, global = true, display_order = 900)]
    no_color: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Read every host and report what no longer matches the state
    Drift(drift::Arguments),

    /// Read every host and make a plan that records what was found in the state
    Plan(plan::Arguments),

    /// Print a saved plan
    Show(show::Arguments),

    /// Record a saved plan in the state, contacting no host
    Apply(apply::Arguments),

    /// Show the hosts, routes, files and scripts that a run would use, without connecting
    Explain(explain::Arguments),

    /// Read hosts that no state describes, and record what is found as one
    Baseline(baseline::Arguments),

    /// Record some or all differences of a saved plan in its baseline, with a reason
    Accept(accept::Arguments),

    /// Find the hosts of a baseline that differ from most of their peers
    Compare(compare::Arguments),

    /// Ask which hosts have a package version, hash, account or port, or what changed on them; contacts no host
    Find(find::Arguments),

    /// Print a file as it was recorded, so that you can put it back
    Recorded(recorded::Arguments),

    /// Declare the states that a cluster checks on a schedule, and see what it has found
    #[command(subcommand, after_help = project::HELP)]
    Project(project::Command),

    /// Print a pass for a cluster's web page and its API
    SignIn(sign_in::Arguments),

    /// Show who ran or changed what in a cluster
    Audit(audit::Arguments),

    /// Print every event of a cluster's projects and of its audit log, as JSON lines
    Events(events::Arguments),

    /// List a cluster's runs, or show the report of one, waiting for it if it is under way
    Runs(runs::Arguments),

    /// Run a controller: found a cluster, join one, or start again
    Controller(controller::Arguments),

    /// Run an agent, which reads the hosts of its zone for a cluster
    Agent(agent::Arguments),

    /// Print a token that lets an agent, a controller or a user join a cluster
    Token(token::Arguments),

    /// Trade a user's token for a credentials file
    Login(login::Arguments),

    /// Show a cluster's controllers, agents, users and tokens; exit 1 if it has no leader
    Status(status::Arguments),

    /// Cut off an agent, a user or a controller at once, or withdraw a token
    Revoke(revoke::Arguments),

    /// List the agents and users who wait after a restore, or let them in again
    Readmit(readmit::Arguments),

    /// Save a cluster's data, sealed with the cluster key
    Backup(backup::Arguments),

    /// Replace a cluster's certificate authority, in two steps
    RotateCa(rotate_ca::Arguments),

    /// Print the JSON Schema of what muster writes
    Schema(schema::Arguments),

    /// Print a completion script for a shell
    #[command(
        after_help = "Example:\n  muster completions bash > ~/.local/share/bash-completion/completions/muster"
    )]
    Completions { shell: clap_complete::Shell },

    /// Write a man page for each command into a folder
    Manual(manual::Arguments),
}

pub(crate) fn execute(cli: Cli) -> anyhow::Result<Exit> {
    if cli.no_color {
        anstream::ColorChoice::Never.write_global();
    }
    match cli.command {
        Command::Drift(arguments) => return drift::run(&arguments),
        Command::Plan(arguments) => return plan::run(&arguments),
        Command::Show(arguments) => show::run(&arguments)?,
        Command::Apply(arguments) => apply::run(&arguments)?,
        Command::Baseline(arguments) => return baseline::run(&arguments),
        Command::Accept(arguments) => accept::run(&arguments)?,
        Command::Compare(arguments) => return compare::run(&arguments),
        Command::Project(command) => return block_on(project::run(command)),
        Command::SignIn(arguments) => block_on(sign_in::run(arguments))?,
        Command::Audit(arguments) => block_on(audit::run(arguments))?,
        Command::Events(arguments) => block_on(events::run(arguments))?,
        Command::Find(arguments) => find::run(&arguments)?,
        Command::Recorded(arguments) => recorded::run(&arguments)?,
        Command::Schema(arguments) => schema::run(&arguments)?,
        Command::Runs(arguments) => return runs::run(&arguments),
        Command::Explain(arguments) => explain::run(arguments)?,
        Command::Controller(arguments) => block_on(controller::run(arguments))?,
        Command::Agent(arguments) => block_on(agent::run(arguments))?,
        Command::Token(arguments) => block_on(token::run(arguments))?,
        Command::Login(arguments) => block_on(login::run(arguments))?,
        Command::Status(arguments) => block_on(status::run(arguments))?,
        Command::Revoke(arguments) => block_on(revoke::run(arguments))?,
        Command::Readmit(arguments) => block_on(readmit::run(arguments))?,
        Command::Backup(arguments) => block_on(backup::run(arguments))?,
        Command::RotateCa(arguments) => block_on(rotate_ca::run(arguments))?,
        Command::Manual(arguments) => manual::run(&arguments, Cli::command())?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "muster", &mut script);
            terminal::print(&String::from_utf8_lossy(&script))?;
        }
    }
    Ok(Exit::Clean)
}
