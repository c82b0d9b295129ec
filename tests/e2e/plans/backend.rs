//! A server for OpenTofu's `http` backend, on the lab's loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex, MutexGuard};

use muster_lab::{Lab, eventually};
use serde_json::Value;

/// `ci:hunter2`.
const LOGIN: &str = "authorization: Basic Y2k6aHVudGVyMg==";

#[derive(Default)]
pub(super) struct Store {
    pub state: String,
    pub lock: Option<String>,
    /// How often the lock was asked for in vain.
    pub refusals: usize,
    /// While this is set, whoever writes a state is kept waiting, and so keeps the lock.
    pub is_stalled: bool,
}

pub(crate) struct Backend {
    pub address: String,
    store: Arc<Mutex<Store>>,
}

impl Backend {
    pub(crate) fn start(lab: &Lab) -> Self {
        let (listener, port) = (UnixListener::bind(lab.path("backend")).unwrap(), lab.port());
        let store = Arc::new(Mutex::default());
        let served = store.clone();
        std::thread::spawn(move || {
            for (stream, store) in listener.incoming().flatten().zip(std::iter::repeat(served)) {
                std::thread::spawn(move || serve(&stream, &store));
            }
        });
        lab.sh(&format!(
            "socat -t 60 TCP-LISTEN:{port},fork UNIX-CONNECT:backend >/dev/null 2>&1 &"
        ));
        eventually("the backend listens", || {
            !lab.sh(&format!("ss -Hltn sport = {port}")).is_empty()
        });
        Self {
            address: format!("http://127.0.0.1:{port}/state"),
            store,
        }
    }

    pub(super) fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap()
    }
}

fn serve(mut stream: &UnixStream, store: &Mutex<Store>) -> std::io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head = Vec::from_iter(
        reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty()),
    );
    let length = head.iter().find_map(|line| {
        line.to_lowercase()
            .strip_prefix("content-length: ")?
            .parse()
            .ok()
    });
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;
    let [method, target, _] = head[0].split(' ').collect::<Vec<_>>()[..] else {
        panic!("{head:?}")
    };
    if method == "POST" {
        eventually("the write may go on", || !store.lock().unwrap().is_stalled);
    }

    let id = |lock: &str| {
        lock.parse::<Value>().unwrap()["ID"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let mut store = store.lock().unwrap();
    let (status, answer) = match (method, store.lock.clone()) {
        _ if !head.iter().any(|line| line.eq_ignore_ascii_case(LOGIN)) => (401, String::new()),
        ("GET", _) => (
            if store.state.is_empty() { 404 } else { 200 },
            store.state.clone(),
        ),
        ("LOCK", Some(holder)) => {
            store.refusals += 1;
            (423, holder)
        }
        ("LOCK", None) => (200, store.lock.replace(body).unwrap_or_default()),
        ("UNLOCK", Some(holder)) if id(&holder) == id(&body) => (200, store.lock.take().unwrap()),
        ("POST", Some(holder)) if target.ends_with(&format!("?ID={}", id(&holder))) => {
            store.state = body;
            (200, String::new())
        }
        _ => (409, String::new()),
    };
    write!(
        stream,
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{answer}",
        answer.len()
    )
}
