//! A local program whose standard input and output lead to the server.

use std::io;
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll};

use muster_proto::{Reason, Unread};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::sync::watch;

use crate::ssh::Failure;
use crate::ssh::descriptors::is_local_shortage;
use crate::ssh::link::Stream;

/// Both ends of four pipes while it starts, and a handle on the process.
pub(in crate::ssh) const DESCRIPTORS: u32 = 9;

/// `complaints` gets the start of what the program writes to standard error.
pub(in crate::ssh) fn open(
    program: &str,
    arguments: &[String],
    complaints: watch::Sender<Vec<u8>>,
) -> Result<Box<dyn Stream>, Failure> {
    let mut command = Command::new(program);
    command.args(arguments).process_group(0);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command
        .spawn()
        .map_err(|error| match is_local_shortage(&error) {
            true => error.into(),
            false => Failure::Refused(Unread::new(
                Reason::Settings,
                format!("The proxy command {program} cannot be started: {error}."),
                "Install the program, or correct the proxy command.",
            )),
        })?;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
        unreachable!("all three were piped");
    };
    tokio::spawn(collect(stderr, complaints));
    Ok(Box::new(tokio::io::join(Output { stdout, child }, stdin)))
}

async fn collect(mut stderr: ChildStderr, complaints: watch::Sender<Vec<u8>>) {
    const MAX_BYTES: usize = 4096;
    let mut buffer = [0; 512];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        complaints
            .send_modify(|kept| kept.extend(buffer[..length].iter().take(MAX_BYTES - kept.len())));
    }
}

/// The program's output. Dropping it kills the program and its children.
struct Output {
    stdout: ChildStdout,
    child: Child,
}

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stdout).poll_read(context, buffer)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        // The child has not been waited for, so its id is still its own.
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            _ = kill_process_group(group, Signal::KILL);
        }
    }
}
