//! A `/bin/sh` on a host, under sudo if need be, that runs script after script.

use std::time::Duration;

use muster_proto::{Reason, Unread};
use tokio::sync::MutexGuard;
use tokio::time::timeout;

use crate::excerpt::excerpt;
use crate::probe::script::random_token;
use crate::ssh::exec::{Closed, Exec, Output, Receiver};
use crate::ssh::{Connection, OpenError};

/// What start-up files and sudo may print before the shell is ready.
const MAX_NOISE_BYTES: usize = 4 << 20;

pub(super) enum Privilege {
    LoginUser,
    Sudo { password: Option<String> },
}

pub(super) struct Shell<'a> {
    channel: Exec,
    _turn: MutexGuard<'a, ()>,
}

enum Interruption {
    Closed,
    Flood,
    Silence(Duration),
}

/// The command that starts the shell. sh, bash, tcsh and fish all read it alike.
///
/// What it prints differs from how it is spelt (`%%`, two spaces), so that a login shell that
/// echoes its command is not taken for sudo's prompt or for a shell that is ready.
pub(super) fn start_command(privilege: &Privilege, token: &str) -> String {
    let start = format!("echo {token}  ready; exec /bin/sh -s");
    let sudo = match privilege {
        Privilege::LoginUser => return start,
        Privilege::Sudo { password: None } => "-n".to_owned(),
        Privilege::Sudo { password: Some(_) } => format!("-S -k -p '{token}-%%-password'"),
    };
    format!("echo {token}  login; exec sudo {sudo} /bin/sh -c '{start}'")
}

impl<'a> Shell<'a> {
    pub(super) async fn open(
        connection: &'a Connection,
        privilege: &Privilege,
        limit: Duration,
    ) -> Result<Self, Unread> {
        let turn = connection.session_turn().await;
        let channel = match timeout(limit, Exec::open(connection)).await {
            Ok(Ok(channel)) => channel,
            Ok(Err(OpenError::Lost)) => return Err(Interruption::Closed.unread()),
            Ok(Err(OpenError::Refused(..))) => {
                let detail = "The host let us log in, but refused a session.";
                return Err(no_shell(detail.into()));
            }
            Err(_) => return Err(Interruption::Silence(limit).unread()),
        };
        let mut shell = Self {
            channel,
            _turn: turn,
        };

        let token = random_token();
        let mut output = Output::default();
        let started = timeout(limit, shell.start(privilege, &token, &mut output)).await;
        let interruption = match started.unwrap_or(Err(Interruption::Silence(limit))) {
            Ok(true) => return Ok(shell),
            Ok(false) => return Err(sudo_problem("sudo refused the password".into())),
            Err(interruption) => interruption,
        };
        let Output { stdout, stderr } = &output;
        let words = excerpt(if stderr.is_empty() { stdout } else { stderr }).replace(&token, "");
        Err(match interruption {
            Interruption::Closed if connection.is_closed() => interruption.unread(),
            Interruption::Closed if count(stdout, &format!("{token} login\n")) > 0 => {
                sudo_problem(format!("sudo did not start a shell: {words}"))
            }
            Interruption::Closed => {
                no_shell(format!("The login did not lead to a shell: {words}."))
            }
            _ => interruption.unread(),
        })
    }

    /// Nothing is sent before the shell is ready: a start-up file could swallow part of it, and
    /// the rest would then be parsed from the middle of a quoted value. False for a wrong password.
    async fn start(
        &mut self,
        privilege: &Privilege,
        token: &str,
        output: &mut Output,
    ) -> Result<bool, Interruption> {
        let (from_host, input) = self.channel.halves();
        input.start(start_command(privilege, token)).await?;
        let ready = format!("{token} ready\n");
        let prompt = format!("{token}-%-password");
        let mut has_answered = false;
        while count(&output.stdout, &ready) == 0 {
            receive(from_host, output, MAX_NOISE_BYTES).await?;
            if let Privilege::Sudo {
                password: Some(password),
            } = privilege
            {
                match count(&output.stderr, &prompt) {
                    0 => {}
                    1 if has_answered => {}
                    1 => {
                        has_answered = true;
                        input.send(format!("{password}\n").as_bytes()).await?;
                    }
                    _ => return Ok(false),
                }
            }
        }
        Ok(true)
    }

    /// Sends `script`, and returns what is printed up to a line that starts with `end_marker`.
    pub(super) async fn run(
        &mut self,
        script: &[u8],
        end_marker: &str,
        max_bytes: usize,
        limit: Duration,
    ) -> Result<Vec<u8>, Unread> {
        let (from_host, input) = self.channel.halves();
        let mut output = Output::default();
        let send = async { input.send(script).await.map_err(Interruption::from) };
        let receive_all = async {
            let mut searched = 0;
            loop {
                receive(from_host, &mut output, max_bytes).await?;
                let unsearched = &output.stdout[searched..];
                match memchr::memmem::find(unsearched, end_marker.as_bytes()) {
                    Some(at) if unsearched[at..].contains(&b'\n') => return Ok(()),
                    Some(at) => searched += at,
                    None => searched = output.stdout.len().saturating_sub(end_marker.len()),
                }
            }
        };
        // Both at once: a channel that is not read holds up its whole connection.
        let exchanged = timeout(limit, async { tokio::try_join!(send, receive_all) }).await;
        exchanged
            .unwrap_or(Err(Interruption::Silence(limit)))
            .map_err(|it| it.unread())?;
        Ok(output.stdout)
    }
}

async fn receive(
    from_host: &mut Receiver,
    output: &mut Output,
    max_bytes: usize,
) -> Result<(), Interruption> {
    from_host.receive(output).await?;
    if output.stdout.len() + output.stderr.len() > max_bytes {
        return Err(Interruption::Flood);
    }
    Ok(())
}

impl From<Closed> for Interruption {
    fn from(_: Closed) -> Self {
        Self::Closed
    }
}

impl Interruption {
    fn unread(&self) -> Unread {
        let advice = "Check the host's load and the login's start-up files, then run muster again.";
        match self {
            Self::Closed => Unread::new(
                Reason::ReadFailed,
                "The session ended in the middle of the read.",
                advice,
            ),
            Self::Flood => Unread::new(
                Reason::ReadFailed,
                "The host sent far more output than was asked for.",
                advice,
            ),
            Self::Silence(limit) => Unread::new(
                Reason::TimedOut,
                format!(
                    "The host let us log in, but its shell did not answer within {} s.",
                    limit.as_secs()
                ),
                advice,
            ),
        }
    }
}

fn no_shell(detail: String) -> Unread {
    Unread::new(
        Reason::Login,
        detail,
        "muster needs an account that may run /bin/sh on a Linux host.",
    )
}

fn sudo_problem(problem: String) -> Unread {
    Unread::new(
        Reason::Sudo,
        format!("{problem}."),
        "The user must be able to run /bin/sh as root without a terminal. Check sudoers and `become_password_file`.",
    )
}

fn count(output: &[u8], marker: &str) -> usize {
    memchr::memmem::find_iter(output, marker.as_bytes()).count()
}
