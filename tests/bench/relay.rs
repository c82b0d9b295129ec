//! A TCP relay that delays both directions, standing in for a long link.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub(crate) fn serve(listen: &str, target: &str, delay_ms: u64) {
    for near in TcpListener::bind(listen).unwrap().incoming().flatten() {
        let far = TcpStream::connect(target).unwrap();
        for (from, to) in [(&near, &far), (&far, &near)] {
            to.set_nodelay(true).unwrap();
            delay(from.try_clone().unwrap(), to.try_clone().unwrap(), Duration::from_millis(delay_ms));
        }
    }
}

fn delay(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, in_flight) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            _ = sender.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, bytes) in in_flight {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            _ = to.write_all(&bytes);
        }
        to.shutdown(Shutdown::Write)
    });
}
