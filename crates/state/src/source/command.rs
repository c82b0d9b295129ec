//! A state, or an inventory, that a command prints.

use std::io::{self, Read};
use std::process::{ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::error::{Problem, StateError};

use super::Environment;
use crate::text::{Packer, Text};

const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_COMPLAINT_BYTES: u64 = 2000;

pub(super) fn output(line: &str, environment: &Environment) -> Result<Text, Problem> {
    run(line, environment, |stdout| Packer::read(stdout))
}

/// What a line for `sh` prints, if it succeeds.
pub fn command_output(
    line: &str,
    environment: &Environment,
    max_bytes: u64,
) -> Result<Vec<u8>, StateError> {
    let read = move |stdout: &mut ChildStdout| {
        muster_files::read_at_most(stdout, max_bytes)
            .map_err(|error| Problem::Other(format!("cannot be read: {error}")))
    };
    run(line, environment, read).map_err(|problem| problem.of("the command's output"))
}

fn run<T: Send + 'static>(
    line: &str,
    environment: &Environment,
    read: impl FnOnce(&mut ChildStdout) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]).envs(&environment.overrides);
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut stdout = child.stdout.take().expect("piped");
    let mut stderr = child.stderr.take().expect("piped");
    let complaint = in_background(move || {
        let mut start = Vec::new();
        stderr
            .by_ref()
            .take(MAX_COMPLAINT_BYTES)
            .read_to_end(&mut start)?;
        io::copy(&mut stderr, &mut io::sink()).map(|_| start)
    });
    let too_slow = || {
        Problem::Other(format!(
            "did not end within {} minutes",
            TIMEOUT.as_secs() / 60
        ))
    };
    let state = in_background(move || {
        let state = read(&mut stdout);
        // A command that printed no state may have failed, and that is what to tell. One that goes on is stopped.
        let has_ended = matches!(stdout.read(&mut [0]), Ok(0));
        (state, has_ended)
    });
    let (state, has_ended) = state
        .recv_timeout(TIMEOUT)
        .unwrap_or_else(|_| (Err(too_slow()), false));
    if !has_ended {
        _ = child.kill();
    }
    let status = in_background(move || child.wait()).recv_timeout(TIMEOUT);
    let status = status.map_err(|_| too_slow())??;
    if status.success() || !has_ended {
        return state;
    }
    // Something that the command left running may keep the pipe open.
    let complaint = complaint
        .recv_timeout(Duration::from_secs(1))
        .unwrap_or(Ok(Vec::new()))?;
    let words = Vec::from_iter(
        String::from_utf8_lossy(&complaint)
            .split_whitespace()
            .map(str::to_owned),
    )
    .join(" ");
    let plain =
        format!("is not used, since the command failed ({status}). Run it by itself to see why.");
    Err(Problem::Foreign {
        quoting: format!("{plain} {words}").trim_end().into(),
        plain,
    })
}

fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    receiver
}
