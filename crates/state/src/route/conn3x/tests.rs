use serde_json::json;

use super::*;

fn resolve(mut block: Value, config: &str) -> Result<Itinerary, Unread> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config).unwrap();
    block["ssh_config_file"] = json!(file.path());
    Resolver::default().resolve(block.as_object().unwrap())
}

fn chain(block: Value, config: &str) -> String {
    let login = resolve(block, config).unwrap().login();
    let hops = login.jump_hosts.iter().chain(&login.target);
    hops.map(|hop| format!("{}@{hop}", hop.user))
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
fn refused(block: Value, config: &str, cause: Reason, words: &str) {
    let unread = resolve(block, config).err().unwrap();
    assert_eq!(unread.reason(), cause);
    assert!(unread.detail.contains(words), "{}", unread.detail);
}

const CONFIG: &str = "\
Host web
  HostName web.inner
  User app
  Port 2200
  ProxyJump inner
Host inner
  HostName inner.dmz
  ProxyJump gate@edge:23
Host edge
  HostName edge.outer
  User ignored
";

#[test]
fn the_block_wins_over_the_config() {
    assert_eq!(
        chain(json!({"host": "web"}), CONFIG),
        "gate@edge.outer:23 app@inner.dmz:22 app@web.inner:2200"
    );
    let direct = json!({"host": "web", "user": "u", "port": 22, "jump_hosts": []});
    assert_eq!(chain(direct, CONFIG), "u@web.inner:22");
}

#[test]
fn jump_hosts_are_taken_literally() {
    let block = json!({"host": "web", "jump_hosts": ["inner", "j@[::1]:24", "[::2]"]});
    assert_eq!(
        chain(block, CONFIG),
        "app@inner:22 j@[::1]:24 app@[::2]:22 app@web.inner:2200"
    );
}

#[test]
fn a_pin_and_old_algorithms_are_for_the_target_alone() {
    let block = json!({"host": "web", "host_key": "k", "legacy_algorithms": true});
    let login = resolve(block, CONFIG).unwrap().login();
    assert!(login.target.unwrap().legacy_algorithms);
    assert!(
        login
            .jump_hosts
            .iter()
            .all(|hop| hop.pinned_host_key.is_none() && !hop.legacy_algorithms)
    );
}

#[test]
fn proxy_commands_get_their_tokens() {
    let config = "User u\nHostName real\nProxyCommand relay '%h %p' \"\" 100%% %r\n";
    let login = resolve(json!({"host": "a"}), config).unwrap().login();
    assert_eq!(
        login.expanded_proxy_command().unwrap(),
        ["relay", "real 22", "", "100%", "u"]
    );
}

#[test]
fn the_window_is_ten_seconds_or_a_shorter_timeout() {
    let cases = [
        ("1.5s", 1500),
        ("3m", 10_000),
        ("soon", 10_000),
        ("-1s", 10_000),
        ("é", 10_000),
        ("5000000µs", 5_000),
        ("5000000μs", 5_000),
        ("1s\u{a0}", 10_000),
    ];
    for (timeout, milliseconds) in cases {
        assert_eq!(window(Some(timeout)).as_millis(), milliseconds, "{timeout}");
    }
    assert_eq!(
        window(Some("99999999999999999999h9223372036854775807ns")),
        WINDOW
    );
    assert_eq!(window(Some("2562047h2562047h")), WINDOW);
}

#[test]
fn unusable_settings_say_why() {
    let user = "User u\n";
    let settings = Reason::Settings;
    refused(json!({"host": "a"}), "", settings, "no user");
    refused(
        json!({"host": "a", "port": 0}),
        user,
        settings,
        "1 to 65535",
    );
    refused(
        json!({"host": "a", "become": "yes"}),
        user,
        settings,
        "`become` is not true or false",
    );
    refused(
        json!({"host": "a", "jump_hosts": ["@b"]}),
        user,
        settings,
        "[user@]host[:port]",
    );
    refused(
        json!({"host": "a"}),
        "User u\nProxyJump b\n",
        settings,
        "jump through itself",
    );
    refused(
        json!({"host": "a"}),
        "User u\nProxyCommand a | b\n",
        settings,
        "needs a shell",
    );
    refused(
        json!({"host": "-oX", "proxy_command": ["nc", "%h"]}),
        user,
        settings,
        "an option",
    );
    refused(
        json!({"host": "a", "proxy_command": ["nc"], "jump_hosts": []}),
        user,
        settings,
        "both",
    );
}

#[test]
fn other_transports_and_unknown_settings_are_unsupported() {
    refused(
        json!({"host": "a", "controller": true}),
        "",
        Reason::Unsupported,
        "`controller`",
    );
    refused(
        json!({"host": "a", "container": "c"}),
        "",
        Reason::Unsupported,
        "`container`",
    );
    refused(
        json!({"host": "a", "become_user": "x"}),
        "",
        Reason::Unsupported,
        "`become_user`",
    );
    assert!(resolve(json!({"host": "a", "user": "u", "become_user": null}), "").is_ok());
}
