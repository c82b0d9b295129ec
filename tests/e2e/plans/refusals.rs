//! Plans that must not be applied, and files that must not be overwritten.

use std::fs;

use super::{STATE, drifted, json, read, shell, write};
use crate::lab;

#[test]
#[ignore = "needs the lab"]
fn a_plan_that_no_longer_fits_is_refused_with_the_reason() {
    let lab = lab();
    let state = drifted(&lab.machine().start()).to_json().to_string();
    write(&lab, STATE, &state);
    lab.sh("mkdir -p site/.terraform site/web; echo a >site/main.tf; echo b >site/web/main.circuit.hcl");
    lab.run("plan --config-dir site --out p").assert_ok();

    let edits = [
        (
            r#""lineage":"lab""#,
            r#""lineage":"other""#,
            "its lineage is lab, and the state's is other",
        ),
        (r#""serial":7"#, r#""serial":9"#, "moved from serial 7 to 9"),
        (
            "managed\\n",
            "by hand\\n",
            "site__motd[\"web1\"] was edited in the state",
        ),
    ];
    for (old, new, reason) in edits {
        write(&lab, STATE, state.replace(old, new));
        lab.run("apply p").assert_fails(reason);
        assert_eq!(read(&lab, STATE), state.replace(old, new));
    }
    write(&lab, STATE, &state);
    lab.sh("cp -r site moved; echo c >site/main.tf; mv site/web/main.circuit.hcl site/web/new.hcl");
    lab.run("apply p")
        .assert_fails("main.tf differs, web/main.circuit.hcl is gone, web/new.hcl is new");
    lab.sh("touch moved/notes.json moved/.terraform/x.tf; sleep 1");
    lab.run("apply p --config-dir moved --max-age 1s")
        .assert_fails("--max-age is 1s");

    let plan = fs::read(lab.path("p")).unwrap();
    for position in (0..plan.len()).step_by(13).chain([12, plan.len() - 1]) {
        let mut damaged = plan.clone();
        damaged[position] ^= 1;
        fs::write(lab.path("damaged"), damaged).unwrap();
        lab.run("apply damaged --config-dir moved")
            .assert_fails("damaged");
    }
    lab.run("apply terraform.tfstate")
        .assert_fails("no plan of muster's");
    for line in [
        "plan --out ./terraform.tfstate",
        "plan --desired p --report ./p",
        "apply p --config-dir moved --state-out p",
        "apply p --config-dir moved --backup terraform.tfstate",
    ] {
        lab.run(line).assert_fails("Name another");
    }
    lab.run("plan -refresh=false").assert_fails("Add --desired");
    assert_eq!(read(&lab, STATE), state);

    lab.sh(
        "mkdir elsewhere; mv terraform.tfstate real; ln -s real terraform.tfstate; chmod 640 real",
    );
    shell(
        &lab,
        "cd elsewhere && muster apply ../p --config-dir ../moved --max-age 1h",
    )
    .assert_ok();
    assert_eq!(
        (
            &json(&lab, "real")["serial"],
            lab.sh("stat -c %a real; readlink terraform.tfstate")
                .as_str()
        ),
        (&8.into(), "640\nreal")
    );
}
