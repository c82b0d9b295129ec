//! Ending a channel. russh leaves a dropped one open, and never frees one that we close first.

use std::time::Duration;

use russh::client::Msg;
use russh::{ChannelReadHalf, ChannelWriteHalf};

const PATIENCE: Duration = Duration::from_secs(1);

/// Ends our input, and gives the server a moment to close the channel itself.
pub(super) async fn close((mut output, input): (ChannelReadHalf, ChannelWriteHalf<Msg>)) {
    // Read meanwhile, since an unread channel holds up its whole connection.
    let drain = async { while output.wait().await.is_some() {} };
    if tokio::time::timeout(PATIENCE, async { tokio::join!(input.eof(), drain) })
        .await
        .is_err()
    {
        drop(output);
        _ = input.close().await;
    }
}
