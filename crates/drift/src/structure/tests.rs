use std::process::Command;

use super::describe;

const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";
const OTHER_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";

const CASES: [(&str, &str, &str, &[&str]); 9] = [
    (
        "/etc/passwd",
        "app:x:1000:1000::/home/app:/bin/false\nold:x:5:5:::\nroot:x:0:0:::\n",
        "app:x:1000:1000::/home/app:/bin/sh\nroot:x:0:0:::\ntoor:x:0:0:::\n",
        &[
            "user toor added, with uid 0",
            "user app: shell /bin/false -> /bin/sh",
            "user old removed",
        ],
    ),
    (
        "/etc/passwd",
        "app:x:9:9:::\n",
        "app:x:9:9:::\napp:x:0:9:::\n",
        &["user app added, with uid 0"],
    ),
    (
        "/etc/group",
        "sudo:x:27:ann,bob\n",
        "ops:x:900:\nsudo:x:27:bob,eve\n",
        &[
            "group ops added, with gid 900",
            "user eve added to group sudo",
            "user ann removed from group sudo",
        ],
    ),
    (
        "/etc/shadow",
        "a:$y$1:1:\nb:!$y$2:1:\nc:*:1:\n",
        "a:$y$3:2:\nb:$y$2:1:\nc::1:\n",
        &[
            "user a: password changed",
            "user b: password unlocked",
            "user c: needs no password",
        ],
    ),
    (
        "/etc/ssh/sshd_config",
        "permitrootlogin no\n#X11Forwarding yes\nPort 22\n",
        "PermitRootLogin=yes # for now\nPort  22\nPort 2222\nMatch User app\n  X11Forwarding yes\n",
        &[
            "PermitRootLogin: no -> yes",
            "Port: 22 -> 22, 2222",
            "X11Forwarding (Match User app): (not set) -> yes",
        ],
    ),
    (
        "/etc/sysctl.d/a.conf",
        "a.b = 0\n",
        "; note\na.b=1\n",
        &["a.b: 0 -> 1"],
    ),
    (
        "/etc/sudoers.d/a",
        "ann ALL=(ALL) ALL\n",
        "# note\n#1000 ALL=(ALL) \\\n  NOPASSWD: ALL\n",
        &[
            "sudo rule added: #1000 ALL=(ALL) NOPASSWD: ALL",
            "sudo rule removed: ann ALL=(ALL) ALL",
        ],
    ),
    (
        "/etc/pam.d/su",
        "",
        "auth\tsufficient pam_permit.so\n",
        &["PAM rule added: auth sufficient pam_permit.so"],
    ),
    ("/etc/motd", "a:b\n", "a:c\n", &[]),
];

#[test]
fn changes_are_put_in_words_however_the_file_is_saved() {
    for (path, before, after, expected) in CASES {
        assert_eq!(describe(path, before, after), expected);
        if !after.contains('\\') {
            let untidy = format!("\u{feff}{}\r\n", after.replace('\n', "\r\n\r\n"));
            assert_eq!(describe(path, before, &untidy), expected);
        }
    }
}

#[test]
#[ignore = "needs ssh-keygen"]
fn a_key_has_the_fingerprint_that_openssh_gives_it() {
    for line in [
        format!("{KEY} ann@laptop"),
        format!(r#"command="echo \" {OTHER_KEY} ",no-pty {KEY} ann@laptop"#),
    ] {
        let script = r#"printf '%s\n' "$1" | ssh-keygen -lf - | cut -d ' ' -f 2"#;
        let output = Command::new("sh")
            .args(["-c", script, "-", &line])
            .output()
            .unwrap();
        let fingerprint = String::from_utf8(output.stdout).unwrap();
        assert_eq!(
            describe(
                "/home/deploy/.ssh/authorized_keys",
                OTHER_KEY,
                &format!("{OTHER_KEY}\n{line}")
            ),
            [format!(
                "key {} added for deploy (ann@laptop)",
                fingerprint.trim()
            )]
        );
    }
}

#[test]
fn any_text_is_described_briefly_and_equal_texts_not_at_all() {
    let mut random = fastrand::Rng::with_seed(17);
    let pieces = [
        "\n", "\n", ":", " ", "=", "#", "\"", "\\", ",", "é", "0", "a", "Match", KEY,
    ];
    let paths = CASES
        .map(|(path, ..)| path)
        .into_iter()
        .chain(["/root/.ssh/authorized_keys"]);
    for path in paths.cycle().take(3000) {
        let [before, after] = [(); 2].map(|()| {
            String::from_iter(
                (0..random.usize(..200)).map(|_| pieces[random.usize(..pieces.len())]),
            )
        });
        assert!(describe(path, &before, &after).len() <= super::MAX_SENTENCES + 1);
        assert_eq!(describe(path, &after, &after), [""; 0]);
    }
}
