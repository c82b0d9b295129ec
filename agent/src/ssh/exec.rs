//! A channel that runs one command, and carries its input and output.

use std::time::Duration;

use russh::client::Msg;
use russh::{ChannelMsg, ChannelReadHalf, ChannelWriteHalf};

use super::{Connection, OpenError, channel};

/// The halves are present until it is dropped, which ends the command's input.
pub(crate) struct Exec(Option<(Receiver, Sender)>);
pub(crate) struct Receiver(ChannelReadHalf);
pub(crate) struct Sender(ChannelWriteHalf<Msg>);

/// The channel or its connection has ended.
pub(crate) struct Closed;

#[derive(Default)]
pub(crate) struct Output {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Exec {
    /// sshd frees the place of a closed session a moment late, so a refusal is tried again.
    pub(crate) async fn open(connection: &Connection) -> Result<Self, OpenError> {
        let mut opened = connection.open_session().await;
        for pause in [10, 30, 100, 300, 1000, 2000].map(Duration::from_millis) {
            if !matches!(opened, Err(OpenError::Refused(..))) {
                break;
            }
            tokio::time::sleep(pause).await;
            opened = connection.open_session().await;
        }
        let (read, write) = opened?.split();
        Ok(Self(Some((Receiver(read), Sender(write)))))
    }

    pub(crate) fn halves(&mut self) -> &mut (Receiver, Sender) {
        self.0.as_mut().expect("only drop takes them")
    }
}

impl Drop for Exec {
    fn drop(&mut self) {
        if let Some((Receiver(read), Sender(write))) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(channel::close((read, write)));
        }
    }
}

impl Sender {
    pub(crate) async fn start(&self, command: String) -> Result<(), Closed> {
        self.0.exec(true, command).await.map_err(|_| Closed)
    }

    pub(crate) async fn send(&self, bytes: &[u8]) -> Result<(), Closed> {
        self.0.data(bytes).await.map_err(|_| Closed)
    }
}

impl Receiver {
    /// Waits for one message, and adds any data in it to `output`.
    pub(crate) async fn receive(&mut self, output: &mut Output) -> Result<(), Closed> {
        match self.0.wait().await {
            Some(ChannelMsg::Data { data }) => output.stdout.extend_from_slice(&data),
            Some(ChannelMsg::ExtendedData { data, .. }) => output.stderr.extend_from_slice(&data),
            None | Some(ChannelMsg::Close | ChannelMsg::Failure) => return Err(Closed),
            Some(_) => {}
        }
        Ok(())
    }
}
