use muster_proto::{JobResult, StepResult, Verdict};
use muster_state::Source;
use serde_json::json;

use super::*;
use crate::plan_file::{SavedPlan, UNKNOWN};

/// A step on one host: what state has, what Conn3x planned from that, and what was read since.
#[derive(Clone)]
struct Case {
    kind: &'static str,
    name: &'static str,
    host: &'static str,
    stored: Value,
    actions: Value,
    planned: Value,
    read: Value,
    needs: Vec<&'static str>,
}

fn step(kind: &'static str, name: &'static str, mut stored: Value) -> Case {
    stored["revision"] = format!("{name:0>16}").into();
    stored["ssh"] = json!({"host": "localhost", "user": "deploy"});
    Case {
        kind,
        name,
        host: "a",
        stored,
        actions: json!(["no-op"]),
        planned: json!({}),
        read: json!({}),
        needs: Vec::new(),
    }
}

fn file(name: &'static str) -> Case {
    step(
        "file",
        name,
        json!({"content": "old", "mode": "0644", "in_sync": null, "on_remove": "forget"}),
    )
}

fn handler(name: &'static str, watched: &str) -> Case {
    step(
        "service_action",
        name,
        json!({"name": "nginx", "triggers": [format!("{watched:0>16}")]}),
    )
}

impl Case {
    fn read(self, read: Value) -> Self {
        Self { read, ..self }
    }

    /// `planned` overlays the stored values; in it, `"?"` is unknown.
    fn planned(self, actions: &[&str], planned: Value) -> Self {
        Self {
            actions: json!(actions),
            planned,
            ..self
        }
    }

    fn on(self, host: &'static str) -> Self {
        Self { host, ..self }
    }

    fn resource(&self) -> String {
        format!("conn3x_{}.c__{}", self.kind, self.name)
    }

    fn address(&self) -> String {
        format!("{}[\"{}\"]", self.resource(), self.host)
    }

    fn in_state(&self) -> Value {
        let mut attributes = self.stored.clone();
        if let Some(triggers) = attributes.get_mut("triggers") {
            *triggers = json!({"value": triggers, "type": "any"});
        }
        json!({"mode": "managed", "type": format!("conn3x_{}", self.kind), "name": format!("c__{}", self.name),
               "instances": [{"index_key": self.host, "attributes": attributes, "dependencies": self.needs}]})
    }

    fn in_plan(&self) -> Value {
        let mut after = self.stored.clone();
        self.planned
            .as_object()
            .unwrap()
            .iter()
            .for_each(|(name, value)| after[name] = value.clone());
        let after: Value = after
            .to_string()
            .replace(r#""?""#, &json!(UNKNOWN).to_string())
            .parse()
            .unwrap();
        let name = json!({"address": self.address(), "mode": "managed", "type": format!("conn3x_{}", self.kind),
                          "name": format!("c__{}", self.name), "index": self.host});
        let is_replaced = self.actions[1] == "create";
        let change = json!({
            "name": name, "actions": self.actions, "replace_paths": if is_replaced { json!([["triggers"]]) } else { json!([]) },
            "before": (self.actions[0] != "create").then_some(&self.stored),
            "after": (self.actions != json!(["delete"])).then_some(after),
        });
        serde_json::from_value::<Change>(change)
            .unwrap()
            .to_json(true)
    }

    fn answer(&self) -> StepResult {
        let Some(read) = self.read.as_object() else {
            return Verdict::Gone.into();
        };
        let changes = read.iter().map(|(name, value)| muster_proto::Change {
            is_patch: false,
            attribute: name.clone(),
            after: Some(value.to_string()),
        });
        StepResult {
            changes: changes.collect(),
            ..Verdict::Unchanged.into()
        }
    }
}

fn state(cases: &[Case]) -> StateFile {
    let resources = Vec::from_iter(
        cases
            .iter()
            .filter(|case| case.actions[0] != "create")
            .map(Case::in_state),
    );
    StateFile::read(
        "state",
        json!({"version": 4, "resources": resources})
            .to_string()
            .as_bytes(),
    )
    .unwrap()
}

fn desired(cases: &[Case], resources: Value) -> String {
    let changes = Vec::from_iter(cases.iter().map(Case::in_plan));
    json!({"format_version": "1.2", "resource_changes": changes, "configuration": {"root_module": {"resources": resources}}}).to_string()
}

/// A line for each change: its action, its step, and the attributes that differ, with `?` if unknown.
fn plan_with(cases: &[Case], resources: Value) -> Vec<String> {
    let declare = |it: &Case| format!("resource \"conn3x_{}\" \"c__{}\" {{}}\n", it.kind, it.name);
    let source = String::from_iter(cases.iter().map(declare));
    plan_in(cases, &desired(cases, resources), &source)
}

/// `source` is the configuration's only file.
fn plan_in(cases: &[Case], desired: &str, source: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.circuit.hcl"), source).unwrap();
    let state = state(cases);
    let desired = Desired::parse(desired, &state).unwrap();
    let manifest = muster_state::compile(
        &state,
        &Selection::All,
        &[],
        muster_state::SshConfigs::LOCAL,
    )
    .unwrap()
    .manifest;
    let answer = |step: &muster_proto::Step| {
        cases
            .iter()
            .find(|case| case.address() == step.address)
            .unwrap()
            .answer()
    };
    let result = JobResult {
        steps: manifest.jobs[0].steps.iter().map(answer).collect(),
        ..JobResult::default()
    };
    let mut plan =
        SavedPlan::new(state, &Source::StandardInput, &Selection::All, manifest).unwrap();
    plan.record(vec![result]);
    plan.compare(desired, &Selection::All, folder.path())
        .unwrap();
    let line = |change: &Change| {
        let is_unknown = |name: &str| crate::plan_file::change::has_unknown(change.sides(name).1);
        let is_listed = |name: &&str| {
            is_unknown(name)
                || (change.before.is_some() && change.after.is_some() && change.differs(name))
        };
        let names = change.attribute_names().into_iter().filter(is_listed);
        let names: String = names
            .map(|name| format!(" {name}{}", if is_unknown(name) { "?" } else { "" }))
            .collect();
        format!(
            "{}{} {}@{}{names}",
            if change.uncertain.is_some() {
                "maybe "
            } else {
                ""
            },
            change.action().word(),
            &change.name.name[3..],
            change.name.host().unwrap()
        )
    };
    let held_back = plan
        .held_back
        .iter()
        .map(|address| format!("skip {address}"));
    plan.changes
        .unwrap()
        .iter()
        .map(line)
        .chain(held_back)
        .collect()
}

fn plan(cases: &[Case]) -> Vec<String> {
    plan_with(cases, json!([]))
}

#[track_caller]
fn check(case: Case, expected: &str) {
    assert_eq!(plan(&[case]).concat(), expected);
}

#[test]
fn files_are_put_back_unless_the_configuration_now_agrees() {
    check(file("f"), "");
    check(
        file("f").read(json!({"mode": "0600"})),
        "update f@a mode revision?",
    );
    check(file("f").read(Value::Null), "create f@a revision?");
    let edited = || file("f").planned(&["update"], json!({"content": "new", "revision": "?"}));
    check(edited(), "update f@a content revision?");
    check(edited().read(json!({"content": "new"})), "");
    let removed = || file("f").planned(&["delete"], json!({}));
    check(removed().read(json!({"mode": "0600"})), "delete f@a");
    check(removed().read(Value::Null), "");
    let copy = || {
        step(
            "file",
            "f",
            json!({"source_path": "/s", "sha256": "1", "source_sha256": "1"}),
        )
    };
    check(
        copy().read(json!({"sha256": "2", "source_sha256": "2"})),
        "",
    );
    check(
        copy().read(json!({"source_sha256": null})),
        "update f@a revision? sha256? source_sha256?",
    );
}

#[test]
fn settings_that_change_nothing_on_the_host_keep_the_revision() {
    let login = json!({"on_remove": "delete", "ssh": {"host": "localhost", "user": "root"}, "content": "new", "revision": "?"});
    check(
        file("f")
            .planned(&["update"], login)
            .read(json!({"content": "new"})),
        "update f@a on_remove ssh",
    );
}

#[test]
fn only_what_a_step_manages_is_put_back() {
    let package = |state: &str, pin: Value| {
        step(
            "package",
            "p",
            json!({"state": state, "version": pin, "installed_version": "1.2-1", "latest_version": null}),
        )
    };
    let reinstall = "update p@a installed_version? latest_version? revision?";
    check(
        package("present", Value::Null).read(json!({"installed_version": "1.3-1"})),
        "",
    );
    check(
        package("present", json!("1.2")).read(json!({"installed_version": "1.2-2"})),
        "",
    );
    check(
        package("present", json!("1.2")).read(json!({"installed_version": "1.3-1"})),
        reinstall,
    );
    check(
        package("present", Value::Null).read(json!({"installed_version": null})),
        reinstall,
    );
    check(
        package("latest", Value::Null).read(json!({"latest_version": "1.3-1"})),
        reinstall,
    );

    let service = || {
        step(
            "service",
            "s",
            json!({"state": "started", "enabled": null, "running": true, "is_enabled": true}),
        )
    };
    check(service().read(json!({"is_enabled": false})), "");
    check(
        service().read(json!({"running": false})),
        "update s@a is_enabled? revision? running?",
    );

    let guarded = step("command", "c", json!({"satisfied": true, "stdout": ""}));
    check(
        guarded.read(json!({"satisfied": false})),
        "update c@a revision? satisfied? stdout?",
    );
    check(
        step("line", "l", json!({"in_sync": true})).read(json!({"in_sync": false})),
        "update l@a in_sync? revision?",
    );
    let was_wrong = step("line", "l", json!({"in_sync": false}))
        .planned(&["update"], json!({"in_sync": "?", "revision": "?"}));
    check(was_wrong.read(json!({"in_sync": true})), "");
}

#[test]
fn an_account_is_held_only_to_what_the_configuration_sets() {
    let user = |read| {
        let case = step(
            "user",
            "u",
            json!({"uid": 1000, "shell": "/bin/sh", "home": "/home/u"}),
        )
        .read(read);
        let block = json!({"address": case.resource(), "expressions": {"shell": {"constant_value": "/bin/sh"}}});
        plan_with(&[case], json!([block])).concat()
    };
    assert_eq!(user(json!({"home": "/srv"})), "");
    assert_eq!(
        user(json!({"shell": "/bin/bash"})),
        "update u@a revision? shell"
    );
    assert_eq!(
        user(json!({"uid": null, "shell": null, "home": null})),
        "update u@a home? revision? shell uid?"
    );
}

#[test]
fn only_the_handlers_that_watch_a_changed_step_on_its_host_run() {
    let cases = [
        file("conf").read(json!({"content": "edited"})),
        file("conf").on("b"),
        file("other"),
        Case {
            needs: vec!["conn3x_command.c__build"],
            ..handler("after", "build")
        },
        Case {
            needs: vec!["conn3x_file.c__conf"],
            ..step(
                "command",
                "build",
                json!({"triggers": "v1-000000000000conf", "satisfied": true}),
            )
        },
        Case {
            needs: vec!["conn3x_file.c__conf"],
            ..handler("idle", "other")
        },
        Case {
            needs: vec!["conn3x_file.c__conf"],
            ..handler("reload", "conf")
        },
        handler("reload", "conf").on("b"),
    ];
    let expected = [
        "update conf@a content revision?",
        "replace build@a revision? satisfied? triggers?",
        "replace after@a revision? triggers?",
        "replace reload@a revision? triggers?",
    ];
    assert_eq!(plan(&cases), expected);
}

#[test]
fn a_handler_does_not_run_for_an_edit_that_the_host_already_has() {
    let conf = file("conf").planned(&["update"], json!({"content": "new", "revision": "?"}));
    let reload = handler("reload", "conf").planned(
        &["delete", "create"],
        json!({"triggers": ["?"], "revision": "?"}),
    );
    assert_eq!(plan(&[conf.clone(), reload.clone()]).len(), 2);
    assert_eq!(
        plan(&[conf.read(json!({"content": "new"})), reload]),
        [""; 0]
    );
}

#[test]
fn a_step_from_before_revisions_is_found_through_the_configuration() {
    let mut conf = file("conf").read(json!({"content": "edited"}));
    let mut reload = handler("reload", "");
    (conf.stored["revision"], reload.stored["triggers"]) = (Value::Null, json!([null]));
    let triggers = json!({"triggers": {"references": ["conn3x_file.c__conf", "each.key"]}});
    let resources = json!([{"address": conf.resource()}, {"address": reload.resource(), "expressions": triggers}]);
    assert_eq!(
        plan_with(&[reload, conf], resources)[1],
        "replace reload@a revision? triggers?"
    );
}

#[test]
fn removals_come_first_and_in_reverse() {
    let removed = |name| file(name).planned(&["delete"], json!({}));
    let cases = [
        file("new").planned(&["create"], json!({})),
        removed("x"),
        Case {
            needs: vec!["conn3x_file.c__x"],
            ..removed("y")
        },
    ];
    assert_eq!(plan(&cases), ["delete y@a", "delete x@a", "create new@a"]);
}

#[test]
fn a_file_from_another_state_is_refused() {
    let refusal = |text: &str, cases: &[Case]| {
        Desired::parse(text, &state(cases))
            .err()
            .unwrap()
            .to_string()
    };
    let text = desired(&[file("f")], json!([]));
    let mut later = file("f");
    later.stored["revision"] = "0123456789abcdef".into();
    assert!(refusal(&text, &[later]).contains("has another `revision` there"));
    assert!(refusal(&text, &[]).contains("which this one lacks"));
    assert!(refusal(&text, &[file("f"), file("g")]).contains("lacks conn3x_file.c__g"));
    assert!(refusal(&text[..40], &[]).contains("cut off"));
    assert!(refusal(&state(&[]).text(), &[]).contains("not the JSON of a plan"));
    assert!(refusal(&text.replacen('{', r#"{"errored":true,"#, 1), &[]).contains("failed"));
    let refreshed = text
        .replace("resource_changes", "planned_values\":0,\"resource_drift")
        .replace("no-op", "update");
    assert!(refusal(&refreshed, &[]).contains("made with a refresh"));
}

/// The plan for the step `f`, which says `step`, and its handler, which says `in_handler`.
fn plan_of_circuit(case: &Case, step: &str, in_handler: &str) -> String {
    let cases = [case.clone(), handler("h", "f")];
    let mut desired: Value = desired(&cases, json!([])).parse().unwrap();
    desired["variables"] = json!({"on": {"value": true}, "off": {"value": "false"}});
    let source = format!(
        "\u{feff}circuit \"c\" {{\r\nstep \"f\" {{\n{step}\n}}\nhandler \"h\" {{\n{in_handler}\n}}\n}}"
    );
    plan_in(&cases, &desired.to_string(), &source).join(", ")
}

const RESTART: &str = "replace h@a revision? triggers?";

#[test]
fn what_is_ignored_is_not_put_back() {
    let ignoring = |list: &str| format!("lifecycle {{ ignore_changes = {list} }}");
    let stored = json!({"content": "old", "sha256": "1", "mode": "0644"});
    let edited = step("file", "f", stored).read(json!({"content": "new", "sha256": "2"}));
    let update = "update f@a content revision? sha256";
    for list in ["[content]", "all", "[mode, \"content\"]"] {
        assert_eq!(plan_of_circuit(&edited, &ignoring(list), ""), "");
    }
    let template = format!("template {{}}\n{}", ignoring("[vars]"));
    assert_eq!(plan_of_circuit(&edited, &template, ""), "");
    assert_eq!(
        plan_of_circuit(&edited, &ignoring("[mode]"), ""),
        format!("{update}, {RESTART}")
    );
    assert_eq!(
        plan_of_circuit(&edited, "", &ignoring("[triggers]")),
        update
    );
    assert_eq!(
        plan_of_circuit(&edited, &ignoring("var.list"), ""),
        format!("maybe {update}, maybe {RESTART}")
    );

    let both = edited
        .clone()
        .read(json!({"content": "new", "sha256": "2", "mode": "0600"}));
    assert_eq!(
        plan_of_circuit(&both, &ignoring("[content]"), ""),
        format!("update f@a mode revision?, {RESTART}")
    );
    assert_eq!(
        plan_of_circuit(&edited.read(Value::Null), &ignoring("all"), ""),
        format!("create f@a revision?, {RESTART}")
    );
    let line = step("line", "f", json!({"in_sync": true})).read(json!({"in_sync": false}));
    assert_eq!(
        plan_of_circuit(&line, &ignoring("all"), ""),
        format!("update f@a in_sync? revision?, {RESTART}")
    );
}

#[test]
fn a_false_only_if_leaves_the_host_alone() {
    let edited = file("f").read(json!({"mode": "0600"}));
    let with = |condition: &str| plan_of_circuit(&edited, &format!("only_if = {condition}"), "");
    let skip = r#"skip conn3x_file.c__f["a"]"#;
    let update = "update f@a mode revision?";
    for condition in ["false", "var.off", "!var.on", "var.on && each.key != \"a\""] {
        assert_eq!(with(condition), skip, "{condition}");
    }
    for condition in ["true", "null", "!var.on || var.on", "(each.key == \"a\")"] {
        assert_eq!(
            with(condition),
            format!("{update}, {RESTART}"),
            "{condition}"
        );
    }
    for condition in [
        "probe.p.exit_code == 0",
        "var.unset",
        "var.off == false",
        "!",
    ] {
        assert_eq!(
            with(condition),
            format!("maybe {update}, maybe {RESTART}"),
            "{condition}"
        );
    }
    assert_eq!(
        plan_of_circuit(&file("f").read(Value::Null), "only_if = false", ""),
        skip
    );
    assert_eq!(
        plan_of_circuit(&edited, "", "only_if = false"),
        format!(r#"{update}, skip conn3x_service_action.c__h["a"]"#)
    );

    let cases = [edited];
    let in_plan = |expression: Value| {
        let resource =
            json!({"address": "conn3x_file.c__f", "expressions": {"only_if": expression}});
        plan_with(&cases, json!([resource])).concat()
    };
    assert_eq!(in_plan(json!({"constant_value": false})), skip);
    assert_eq!(
        in_plan(json!({"references": ["local.a"]})),
        format!("maybe {update}")
    );
    assert_eq!(
        plan_in(&cases, &desired(&cases, json!([])), ""),
        [format!("maybe {update}")]
    );
}
