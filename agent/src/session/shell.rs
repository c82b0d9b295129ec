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
/// How long sudo may stop in the middle of a line, before that counts as a question.
const MAX_PAUSE_IN_LINE: Duration = Duration::from_secs(2);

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

/// How far the start of a shell got.
enum Start {
    Ready,
    PasswordRefused,
    /// sudo asks for something other than the password.
    Question,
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
    let whoami = format!("echo {token}  uid $(id -u 2>&1)");
    format!("echo {token}  login; exec sudo {sudo} -u root /bin/sh -c '{whoami}; {start}'")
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
                let detail = "The host let us log in, but refused a session";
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
        let started = started.unwrap_or(Err(Interruption::Silence(limit)));
        let is_at_sudo = has_reached_sudo(&output, &token);
        let quoting = |what_happened: &str| quoted_after(what_happened, &output, &token);
        Err(match started {
            Ok(Start::Ready) => {
                if let Privilege::Sudo { .. } = privilege {
                    require_root(&output.stdout, &token)?;
                }
                return Ok(shell);
            }
            Ok(Start::PasswordRefused) => sudo_problem(quoting("sudo refused the password")),
            Ok(Start::Question) => sudo_problem(quoting("sudo asked a question")),
            Err(Interruption::Closed) if connection.is_closed() => Interruption::Closed.unread(),
            Err(Interruption::Closed) if is_at_sudo => {
                sudo_problem(quoting("sudo did not start a shell"))
            }
            Err(Interruption::Closed) => no_shell(quoting("The login did not lead to a shell")),
            Err(interruption) => interruption.unread_with(quoting),
        })
    }

    /// Nothing is sent before the shell is ready: a start-up file could swallow part of it, and
    /// the rest would then be parsed from the middle of a quoted value.
    async fn start(
        &mut self,
        privilege: &Privilege,
        token: &str,
        output: &mut Output,
    ) -> Result<Start, Interruption> {
        let (from_host, input) = self.channel.halves();
        input.start(start_command(privilege, token)).await?;
        let ready = format!("{token} ready\n");
        let prompt = password_prompt(token);
        let mut has_answered = false;
        let password = match privilege {
            Privilege::Sudo { password } => password.as_ref(),
            Privilege::LoginUser => None,
        };
        let mut patience = Duration::MAX;
        while count(&output.stdout, &ready) == 0 {
            match timeout(patience, receive(from_host, output, MAX_NOISE_BYTES)).await {
                Ok(received) => received?,
                Err(_) => return Ok(Start::Question),
            }
            // Without a password, sudo is told to ask nothing.
            let Some(password) = password else { continue };
            match count(&output.stderr, &prompt) {
                0 => {}
                1 if has_answered => {}
                1 => {
                    has_answered = true;
                    input.send(format!("{password}\n").as_bytes()).await?;
                }
                _ => return Ok(Start::PasswordRefused),
            }
            let open_line = output.stderr.rsplit(|byte| *byte == b'\n').next();
            let open_line = open_line.unwrap_or_default();
            let may_be_asking = has_reached_sudo(output, token)
                && count(open_line, &prompt) == 0
                && open_line.trim_ascii_end().ends_with(b":");
            patience = if may_be_asking {
                MAX_PAUSE_IN_LINE
            } else {
                Duration::MAX
            };
        }
        Ok(Start::Ready)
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
        match exchanged.unwrap_or(Err(Interruption::Silence(limit))) {
            Ok(_) => Ok(output.stdout),
            // The shell has run nothing, so these are its own words and no file's content.
            Err(interruption) if output.stdout.is_empty() => {
                Err(interruption.unread_with(|it| quoted_after(it, &output, end_marker)))
            }
            Err(interruption) => Err(interruption.unread()),
        }
    }
}

fn has_reached_sudo(output: &Output, token: &str) -> bool {
    count(&output.stdout, &format!("{token} login\n")) > 0
}

/// As sudo prints it.
fn password_prompt(token: &str) -> String {
    format!("{token}-%-password")
}

/// sudoers can name another user as the one to become, and a stand-in for sudo may do anything.
fn require_root(stdout: &[u8], token: &str) -> Result<(), Unread> {
    let stdout = String::from_utf8_lossy(stdout);
    let answer = stdout.split_once(&format!("{token} uid "));
    match answer.and_then(|(_, rest)| rest.lines().next()) {
        Some("0") => Ok(()),
        answer => Err(sudo_problem(format!(
            "sudo started a shell, but `id -u` did not print 0 in it; the host said: {}",
            excerpt(answer.unwrap_or("nothing").as_bytes())
        ))),
    }
}

/// `what_happened`, and the last words of the host if it had any but muster's own markers.
fn quoted_after(what_happened: &str, output: &Output, token: &str) -> String {
    let both = [&output.stdout[..], &output.stderr].join(&b'\n');
    let words = String::from_utf8_lossy(&both)
        .replace(&format!("{token} login"), "")
        .replace(&password_prompt(token), " ")
        .replace(token, "");
    match excerpt(words.as_bytes()) {
        words if words.is_empty() => what_happened.to_owned(),
        words => format!("{what_happened}; the host said: {words}"),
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
        self.unread_with(str::to_owned)
    }

    fn unread_with(&self, quoting: impl Fn(&str) -> String) -> Unread {
        let (reason, what_happened) = match self {
            Self::Closed => (
                Reason::ReadFailed,
                "The session ended in the middle of the read".into(),
            ),
            Self::Flood => (
                Reason::ReadFailed,
                "The host sent far more output than was asked for".into(),
            ),
            Self::Silence(limit) => (
                Reason::TimedOut,
                format!(
                    "The host let us log in, but its shell did not answer within {} s",
                    limit.as_secs()
                ),
            ),
        };
        Unread::new(
            reason,
            format!("{}.", quoting(&what_happened)),
            "Check the login's start-up files, any forced command and the host's load, then run muster again.",
        )
    }
}

fn no_shell(problem: String) -> Unread {
    Unread::new(
        Reason::Login,
        format!("{problem}."),
        "muster needs an account that may run /bin/sh on a Linux host.",
    )
}

fn sudo_problem(problem: String) -> Unread {
    Unread::new(
        Reason::Sudo,
        format!("{problem}."),
        "The user must be able to run /bin/sh as root, without a terminal and without NOEXEC. Check sudoers and `become_password_file`.",
    )
}

fn count(output: &[u8], marker: &str) -> usize {
    memchr::memmem::find_iter(output, marker.as_bytes()).count()
}
