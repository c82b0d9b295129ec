//! How time and memory grow with the state. The hosts are simulated: their key file does not
//! exist, so each is compiled, scheduled, answered and reported, but never dialled.

use muster_lab::state::file;
use muster_lab::{Host, Lab, Process, State};

use crate::measure::compare;

pub(crate) fn growth(lab: &Lab) {
    let [large, small] = [5000, 500].map(|hosts| {
        let mut state = State::default();
        for n in 0..hosts {
            let host = Host::new(&format!("h{n}"), "127.0.0.1", 1000 + n).with("private_key_file", "missing");
            for step in 0..20 {
                state.add(&host, &format!("f{step}"), file(&format!("/etc/{step}"), &format!("{n}\n").repeat(100)));
            }
        }
        let (name, json) = (format!("{hosts}.tfstate"), state.to_json().to_string());
        lab.append(&name, &json);
        (name, format!("{} steps, {} MB of state", u32::from(hosts) * 20, json.len() / 1_000_000))
    });
    for (format, unit, scale) in [("%e", "s", 1.0), ("%M", "MB", 1000.0)] {
        let measure = |state: &str| {
            let output = Process::start(lab.muster(&["time", "-q", "-f", format]).args(["drift", state])).wait();
            assert!(String::from_utf8_lossy(&output.stdout).contains("not read (settings)"));
            String::from_utf8_lossy(&output.stderr).trim().parse::<f64>().unwrap() / scale
        };
        compare(3, unit, [(&large.1, &|| measure(&large.0)), (&small.1, &|| measure(&small.0))]);
    }
}
