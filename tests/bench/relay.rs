//! A TCP relay that delays both directions, standing in for a long link.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub(crate) fn serve(listen: &str, target: &str, delay_ms: u64) {
    for near in TcpListener::bind(listen).unwrap().incoming().flatten() {
        let (target, one_way) = (target.to_owned(), Duration::from_millis(delay_ms));
        thread::spawn(move || {
            // TCP's own handshake takes a round trip.
            thread::sleep(2 * one_way);
            let far = TcpStream::connect(target).unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                to.set_nodelay(true).unwrap();
                delay(from.try_clone().unwrap(), to.try_clone().unwrap(), one_way);
            }
        });
    }
}

fn delay(mut from: TcpStream, mut to: TcpStream, delay: Duration) {
    let (sender, in_flight) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            // Or the relay's delayed acknowledgements would add waits of their own.
            _ = rustix::net::sockopt::set_tcp_quickack(&from, true);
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
