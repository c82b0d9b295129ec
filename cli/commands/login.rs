//! `muster login`.

use std::path::PathBuf;

use anyhow::ensure;
use muster_files as files;
use muster_link::Application;
use muster_proto::Role;

use crate::render::terminal::say;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What `muster token` printed, or - to read it from standard input
    token: String,

    /// The file to write
    #[arg(
        long,
        value_name = "FILE",
        env = "MUSTER_CREDENTIALS",
        default_value = "credentials.json"
    )]
    credentials: PathBuf,

    /// Also look for a controller here; repeatable
    #[arg(long, value_name = "HOST:PORT")]
    controller: Vec<String>,
}

pub(crate) async fn run(arguments: Arguments) -> anyhow::Result<()> {
    let path = &arguments.credentials;
    ensure!(
        !path.exists(),
        "{} exists already. Remove it, or name another file with --credentials",
        path.display()
    );
    let token = match arguments.token.as_str() {
        "-" => files::decode(&files::read_at_most(std::io::stdin(), 1 << 20)?)
            .0
            .parse()?,
        text => text.parse()?,
    };
    // A token works once, so find out first whether its result can be kept.
    files::ensure_writable(path)?;
    let application = Application {
        roles: &[&Role::USERS[..], &[Role::Events]].concat(),
        name: None,
        default_name: "user",
        address: "",
        more_addresses: &arguments.controller,
    };
    let (credentials, _) = muster_link::enrol(&token, application).await?;
    credentials.save(path)?;
    say(format!(
        "Logged in as {}, with the role {}. Pass --credentials {} to other commands.",
        credentials.name,
        credentials.role,
        path.display()
    ))
}
