//! What only a current OpenSSH does.

use muster_lab::State;

use super::lab;
use crate::hostname;

#[test]
#[ignore = "needs Debian unstable"]
fn refused_keys_at_a_jump_host_shut_out_no_other_host() {
    let lab = lab();
    let gate = lab.machine().stock_bastion().start();
    let machine = lab.machine().start();
    let mut hosts = machine.hosts("h", 8);
    let mut refused = Vec::new();
    for (number, host) in (1..).zip(&mut hosts) {
        let key = format!("key{number}");
        if number <= 5 {
            lab.sh(&format!("ssh-keygen -q -t ed25519 -N '' -f {key}"));
            refused.push(format!("f@h{number} unread:login"));
        } else {
            lab.sh(&format!("cp id {key}"));
        }
        *host = host.clone().with("private_key_file", key);
    }
    let state = State::of(&hosts, "f", &hostname()).via(&gate.as_jump_host());
    lab.drift(&state, &[]).assert_finds(&refused);
    assert_eq!(
        gate.sh("grep -c 'drop connection' /var/log/sshd.log || true"),
        "0"
    );
}
