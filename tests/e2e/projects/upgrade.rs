//! What the release before projects left on disk.
//!
//! `before-projects.tar.gz` holds the data folder and a backup of a controller built from commit
//! fdb4958, listening on 127.0.0.1:7400. It had enrolled the viewer `guest`, and had run once, on one
//! host that no zone took. Its keys guard nothing.

use muster_lab::Service;

use crate::lab;

#[test]
#[ignore = "needs the lab"]
fn an_older_data_folder_backup_and_credentials_open_whole() {
    for flags in ["", "--restore muster.backup --cluster-key old/cluster.key"] {
        let lab = lab();
        lab.sh(concat!("tar -xzf ", env!("CARGO_MANIFEST_DIR"), "/tests/e2e/projects/before-projects.tar.gz"));
        assert_eq!(lab.sh("cat old/format; head -n 1 muster.backup"), "muster-controller 1\nmuster-backup 1");
        let folder = if flags.is_empty() { "old" } else { "restored" };
        let mut controller = Service::new(&lab, folder, None, "controller --listen 127.0.0.1:7400");
        controller.start_with(flags);
        let as_admin = |command: &str| lab.run(&format!("{command} --credentials old/admin.json"));
        muster_lab::eventually("it leads", || as_admin("status").code == 0);

        assert_eq!(lab.run("runs 1 --credentials guest.json").stdout.trim_end(), lab.sh("cat report.txt"));
        lab.append("p.toml", "[[project]]\nname = 'prod'\nstate = '/nowhere'\nschedule = 'manual'");
        as_admin("project apply p.toml").assert_ok();
        as_admin("project check prod").assert_fails("no such file");
        assert_eq!(lab.sh(&format!("cat {folder}/format")), "muster-controller 2");
    }
}
