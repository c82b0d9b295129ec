//! What the release before projects left on disk.

use muster_lab::{Service, eventually};

use super::FIXTURES;
use crate::lab;

#[test]
#[ignore = "needs the lab"]
fn an_older_data_folder_backup_and_credentials_open_whole() {
    for flags in ["", "--restore muster.backup --cluster-key old/cluster.key"] {
        let lab = lab().starting_at("2026-12-25T16:00:00Z");
        lab.sh(&format!(
            "tar -xzf '{FIXTURES}/fdb4958/before-projects.tar.gz'"
        ));
        assert_eq!(
            lab.sh("cat old/format; head -n 1 muster.backup"),
            "muster-controller 1\nmuster-backup 1"
        );
        let folder = if flags.is_empty() { "old" } else { "restored" };
        let mut controller = Service::new(&lab, folder, None, "controller --listen 127.0.0.1:7400");
        controller.start_with(flags);
        if !flags.is_empty() {
            lab.readmit_all(folder);
        }
        let as_admin = |command: &str| lab.run(&format!("{command} --credentials old/admin.json"));
        eventually("it leads", || as_admin("status").code == 0);

        lab.run("runs 1 --report report.json --credentials guest.json")
            .assert_finds(&["f@h unread:no_agent"])
            .assert_says("No zone covers 127.0.0.1.");
        lab.append(
            "p.toml",
            "[[project]]\nname = 'prod'\nstate = '/nowhere'\nschedule = 'manual'",
        );
        as_admin("project apply p.toml").assert_ok();
        as_admin("project check prod").assert_fails("no such file");
        assert_eq!(
            lab.sh(&format!("cat {folder}/format")),
            "muster-controller 3",
            "an older muster would open it"
        );
    }
}
