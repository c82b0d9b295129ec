//! A real webhook on loopback, which refuses some requests.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

pub(crate) struct Receiver {
    pub url: String,
    /// Those that it has taken, by id.
    alerts: Arc<Mutex<BTreeMap<String, Value>>>,
}

impl Receiver {
    pub(crate) fn start(mut random: fastrand::Rng) -> Self {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let receiver = Self {
            url: format!("http://{}/", socket.local_addr().unwrap()),
            alerts: Arc::default(),
        };
        let alerts = receiver.alerts.clone();
        std::thread::spawn(move || {
            for stream in socket.incoming() {
                let mut stream = stream.unwrap();
                let alert = body(&stream);
                let status = if random.u8(..5) == 0 {
                    "503 Busy"
                } else {
                    alerts
                        .lock()
                        .unwrap()
                        .insert(alert["id"].to_string(), alert);
                    "204 Taken"
                };
                write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n").unwrap();
            }
        });
        receiver
    }

    pub(crate) fn of_type(&self, kind: &str) -> Vec<Value> {
        let alerts = self.alerts.lock().unwrap();
        alerts
            .values()
            .filter(|alert| alert["type"] == kind)
            .cloned()
            .collect()
    }
}

fn body(stream: &TcpStream) -> Value {
    let mut reader = BufReader::new(stream);
    let head = Vec::from_iter(
        reader
            .by_ref()
            .lines()
            .map(|line| line.unwrap().to_lowercase())
            .take_while(|line| !line.is_empty()),
    );
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: "));
    serde_json::from_reader(reader.take(length.unwrap().parse().unwrap())).unwrap()
}
