//! One session on a host: a `/bin/sh`, under sudo if need be, that runs script after script.

use std::time::Duration;

use muster_proto::{Reason, Unread};
use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};
use tokio::sync::MutexGuard;
use tokio::time::timeout;

use super::connection::OpenError;
use super::{Connection, channel};
use crate::probe::excerpt;
use crate::probe::script::random_token;

/// What start-up files and sudo may print before the shell is ready.
const MAX_NOISE_BYTES: usize = 4 << 20;

pub(crate) enum Privilege {
    LoginUser,
    Sudo { password: Option<String> },
}

pub(crate) struct Shell<'a> {
    /// Present until the shell is dropped.
    channel: Option<(ChannelReadHalf, ChannelWriteHalf<Msg>)>,
    _turn: MutexGuard<'a, ()>,
}

#[derive(Default)]
struct Output {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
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
pub(crate) fn start_command(privilege: &Privilege, token: &str) -> String {
    let start = format!("echo {token}  ready; exec /bin/sh -s");
    let sudo = match privilege {
        Privilege::LoginUser => return start,
        Privilege::Sudo { password: None } => "-n".to_owned(),
        Privilege::Sudo { password: Some(_) } => format!("-S -k -p '{token}-%%-password'"),
    };
    format!("echo {token}  login; exec sudo {sudo} /bin/sh -c '{start}'")
}

impl<'a> Shell<'a> {
    pub(crate) async fn open(
        connection: &'a Connection,
        privilege: &Privilege,
        limit: Duration,
    ) -> Result<Self, Unread> {
        let turn = connection.session_turn().await;
        let opened = timeout(limit, open_session(connection)).await;
        let channel = opened
            .map_err(|_| Interruption::Silence(limit).unread())??
            .split();
        let mut shell = Self {
            channel: Some(channel),
            _turn: turn,
        };

        let (token, mut output) = (random_token(), Output::default());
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
        let (from_host, input) = self.channel.as_mut().ok_or(Interruption::Closed)?;
        input
            .exec(true, start_command(privilege, token))
            .await
            .map_err(|_| Interruption::Closed)?;
        let (ready, prompt) = (format!("{token} ready\n"), format!("{token}-%-password"));
        let mut has_answered = false;
        while count(&output.stdout, &ready) == 0 {
            output.receive(from_host, MAX_NOISE_BYTES).await?;
            if let Privilege::Sudo {
                password: Some(password),
            } = privilege
            {
                match count(&output.stderr, &prompt) {
                    0 => {}
                    1 if std::mem::replace(&mut has_answered, true) => {}
                    1 => input
                        .data_bytes(format!("{password}\n"))
                        .await
                        .map_err(|_| Interruption::Closed)?,
                    _ => return Ok(false),
                }
            }
        }
        Ok(true)
    }

    /// Sends `script`, and returns what is printed up to a line that starts with `end_marker`.
    pub(crate) async fn run(
        &mut self,
        script: &[u8],
        end_marker: &str,
        max_bytes: usize,
        limit: Duration,
    ) -> Result<Vec<u8>, Unread> {
        let (from_host, input) = self
            .channel
            .as_mut()
            .ok_or_else(|| Interruption::Closed.unread())?;
        let mut output = Output::default();
        let send = async { input.data(script).await.map_err(|_| Interruption::Closed) };
        let receive = async {
            let mut searched = 0;
            loop {
                output.receive(from_host, max_bytes).await?;
                let unsearched = &output.stdout[searched..];
                match memchr::memmem::find(unsearched, end_marker.as_bytes()) {
                    Some(at) if unsearched[at..].contains(&b'\n') => return Ok(()),
                    Some(at) => searched += at,
                    None => searched = output.stdout.len().saturating_sub(end_marker.len()),
                }
            }
        };
        // Both at once: a channel that is not read holds up its whole connection.
        let exchanged = timeout(limit, async { tokio::try_join!(send, receive) }).await;
        exchanged
            .unwrap_or(Err(Interruption::Silence(limit)))
            .map_err(|it| it.unread())?;
        Ok(output.stdout)
    }
}

impl Drop for Shell<'_> {
    /// The shell ends with its input.
    fn drop(&mut self) {
        if let (Some(halves), Ok(runtime)) =
            (self.channel.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(channel::close(halves));
        }
    }
}

impl Output {
    async fn receive(
        &mut self,
        from_host: &mut ChannelReadHalf,
        max_bytes: usize,
    ) -> Result<(), Interruption> {
        match from_host.wait().await {
            Some(ChannelMsg::Data { data }) => self.stdout.extend_from_slice(&data),
            Some(ChannelMsg::ExtendedData { data, .. }) => self.stderr.extend_from_slice(&data),
            None | Some(ChannelMsg::Close | ChannelMsg::Failure) => {
                return Err(Interruption::Closed);
            }
            Some(_) => {}
        }
        if self.stdout.len() + self.stderr.len() > max_bytes {
            Err(Interruption::Flood)
        } else {
            Ok(())
        }
    }
}

/// sshd frees the place of a closed session a moment late, so a refusal is tried again.
async fn open_session(connection: &Connection) -> Result<russh::Channel<Msg>, Unread> {
    for pause in [10, 30, 100, 300, 1000, 2000, 0].map(Duration::from_millis) {
        match connection.open_session().await {
            Ok(channel) => return Ok(channel),
            Err(OpenError::Lost) => return Err(Interruption::Closed.unread()),
            Err(OpenError::Refused(..)) => tokio::time::sleep(pause).await,
        }
    }
    Err(no_shell(
        "The host let us log in, but refused a session.".into(),
    ))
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
