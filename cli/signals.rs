//! Ctrl-C and SIGTERM. They end the process, unless some part of it is listening so as to end well.
//! Even then a second one ends it, and so does the time that the part has asked for.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::sync::watch;

use crate::render::terminal;

/// Enough to hand over, or to write a large report.
const GRACE: Duration = Duration::from_secs(30);
/// `timeout` and others signal a process and then its group, which is one request.
const ECHO: Duration = Duration::from_millis(500);

/// The first signal, and when it came.
static FIRST: LazyLock<watch::Sender<Option<Instant>>> = LazyLock::new(watch::Sender::default);
static LONGEST_GRACE: Mutex<Duration> = Mutex::new(GRACE);

pub(crate) fn install() -> std::io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || signals.forever().for_each(receive));
    Ok(())
}

fn receive(signal: i32) {
    let first = *FIRST.borrow();
    match first {
        Some(first) if first.elapsed() < ECHO => {}
        None if FIRST.receiver_count() > 0 => {
            FIRST.send_replace(Some(Instant::now()));
            let grace = *LONGEST_GRACE.lock().unwrap_or_else(PoisonError::into_inner);
            std::thread::spawn(move || {
                std::thread::sleep(grace);
                terminal::error(&format!(
                    "it has not ended within {} s of the signal, and stops now",
                    grace.as_secs()
                ));
                die(signal);
            });
        }
        _ => die(signal),
    }
}

fn die(signal: i32) {
    // A container's first process cannot be killed by its own signal.
    if std::process::id() != 1 {
        _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    signal_hook::low_level::exit(128 + signal);
}

/// While one exists, the first signal is its holder's to act on.
pub(crate) struct Interruption(watch::Receiver<Option<Instant>>);

impl Interruption {
    pub(crate) fn listen() -> Self {
        Self(FIRST.subscribe())
    }

    /// For a holder that may need this long to end.
    pub(crate) fn listen_with_grace(grace: Duration) -> Self {
        *LONGEST_GRACE.lock().unwrap_or_else(PoisonError::into_inner) = grace;
        Self::listen()
    }

    pub(crate) async fn wait(&mut self) {
        _ = self.0.wait_for(Option::is_some).await;
    }
}

pub(crate) fn was_interrupted() -> bool {
    FIRST.borrow().is_some()
}
