use super::*;

fn entries(text: &str, groups: &[&str]) -> Vec<Arc<Entry>> {
    let groups = Vec::from_iter(groups.iter().map(|name| name.to_string()));
    file::parse(text).unwrap().entries(&groups.iter().collect())
}

#[test]
fn a_host_gets_the_lists_of_its_groups_once() {
    let text = "files = [{ path = '/a', metadata_only = true }, '//b']
        [groups.web]\nfiles = [{ path = '/a', content = true }]\n[groups.db]\nusers = ['x']";
    let entries = entries(text, &["web"]);
    let kept = entries.iter().map(|it| {
        (
            it.name.as_str(),
            it.settings.keep_content,
            it.settings.metadata_only,
        )
    });
    assert_eq!(
        Vec::from_iter(kept),
        [("/a", true, false), ("/b", false, false)]
    );
}

#[test]
fn an_entry_gets_only_the_exclusions_that_bear_on_it() {
    let text = "files = ['/etc/**', '/etc/mtab', '/srv/*']\npackages = ['*']\nexclude = ['/etc/mtab', 'Package:linux-*']
        [groups.web]\nexclude = ['file:*.bak']";
    let entries = entries(text, &["web"]);
    let excluded = entries
        .iter()
        .map(|it| format!("{} {}", it.name, it.settings.exclude.join(" ")));
    assert_eq!(
        Vec::from_iter(excluded),
        [
            "/etc/** /etc/mtab file:*.bak",
            "/srv/* file:*.bak",
            "* package:linux-*"
        ]
    );
}

#[test]
fn names_may_be_written_as_their_tools_take_them() {
    let text = "ports = [22, 'TCP/443', 'udp/[::]:53']\nmodules = ['nf-tables']\nsysctls = ['net/ipv4/ip_forward']
        mounts = ['/data/']\nservices = ['ssh', 'fstrim.timer']";
    let entries = entries(text, &[]);
    assert_eq!(
        Vec::from_iter(entries.iter().map(|it| it.settings.pattern.as_str())).join(" "),
        "fstrim.timer ssh.service */*:22 tcp/*:443 udp/[::]:53 net.ipv4.ip_forward nf_tables /data"
    );
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, line, words) in [
        ("\nfiles = [/a]", 2, ""),
        ("\nfile = ['/a']", 2, "unknown field `file`"),
        ("\n[web]\nfiles = ['/a']", 2, "`groups`"),
        ("files = '/a'", 1, "expected a sequence"),
        ("files = [\n'/a',\n'~/a']", 3, "not an absolute path"),
        ("files = ['/a/']", 1, "end it in /*"),
        ("files = ['/a/b**']", 1, "not a glob"),
        ("files = ['/a/{b,c}']", 1, "list each"),
        (
            "files = [{ path = '/a', contents = true }]",
            1,
            "content = true",
        ),
        (
            "files = [{ path = '/a', content = true, metadata_only = true }]",
            1,
            "Keep one",
        ),
        ("\ngroups = ['wheel']", 2, "`user_groups`"),
        (
            "[groups.web]\npackages = ['php 8']",
            2,
            "\"php 8\" in `packages`: a name has",
        ),
        ("[groups.web]\n[groups.web.groups.db]", 2, "no other groups"),
        ("\nfirewall = 'yes'", 2, "expected a boolean"),
        ("\nports = ['ssh']", 2, "a port is like"),
        ("\nports = [70000]", 2, "a port is like"),
        ("\nsysctls = ['a//b']", 2, "a name has"),
        ("\nexclude = ['*.bak']", 2, "file:*.bak"),
        ("\nexclude = ['pakage:vim']", 2, "no subject"),
        ("\nseverity.low = []", 2, "unknown field `low`"),
        ("\nformat_version = 3", 2, "versions 1 to 2"),
    ] {
        let error = format!("{:#}", file::parse(text).err().unwrap());
        assert!(
            error.starts_with(&format!("line {line}: ")) && error.contains(words),
            "{text}: {error}"
        );
    }
}
