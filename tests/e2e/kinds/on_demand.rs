//! The kinds whose software is too large for every run of the tests. `tests/kinds` runs these.

use std::collections::{BTreeMap, BTreeSet};

use muster_lab::State;
use muster_lab::state::Step;
use muster_lab::tables::{Prepared, SECRETS, Table, fill_in};
use serde_json::json;

use super::{log_calls, synced};
use crate::lab;

/// Each table's step is clean at first. Where its second case changes the host, that step drifts.
#[test]
#[ignore = "needs the lab"]
fn one_state_holds_every_linux_type() {
    let lab = lab();
    let tables = Table::all();
    let mut by_machine: BTreeMap<_, Vec<&Table>> = BTreeMap::new();
    for table in &tables {
        by_machine
            .entry((table.needs_systemd, &table.uses))
            .or_default()
            .push(table);
    }
    let mut state = State::default();
    let mut machines = Vec::new();
    for (number, tables) in by_machine.into_values().enumerate() {
        let prepared = Prepared::new(&lab, &tables);
        let host = prepared.machine.host(&format!("h{number}")).sudo();
        for table in &tables {
            let attributes = fill_in(&table.step, |command| prepared.run(command));
            state.add(
                &host,
                &table.kind,
                Step::new(&table.kind, attributes.into()),
            );
            for (name, content) in &table.fetched {
                lab.append(name, content);
            }
        }
        machines.push((prepared, tables));
    }
    let flags = ["--allow", "scripts", "--strict"];
    lab.drift(&state, &flags).assert_clean(85);

    let mut disturbed = BTreeSet::new();
    for (prepared, tables) in &machines {
        for table in tables {
            if let Some(case) = table.cases.get(1) {
                assert!(case.with.is_empty(), "{}", table.kind);
                prepared.run(&case.run);
                disturbed.insert(table.kind.as_str());
            }
        }
    }
    let run = lab.drift(&state, &flags);
    let findings = run.findings();
    let drifted = BTreeSet::from_iter(findings.iter().filter_map(|it| it.split('@').next()));
    assert_eq!(drifted, disturbed, "{}", run.stdout);
    assert_eq!((run.code, drifted.len()), (2, 82), "{}", run.stdout);
    for secret in SECRETS {
        run.assert_never_says(secret);
    }
}

#[test]
#[ignore = "needs the lab"]
fn fifty_database_steps_make_one_query_for_each_database() {
    let lab = lab();
    let [postgresql, mariadb] = ["postgresql_schema", "mysql_database"]
        .map(|kind| Prepared::new(&lab, &[&Table::load(kind)]));
    let hosts = [
        postgresql.machine.host("p").sudo(),
        mariadb.machine.host("m").sudo(),
    ];
    let mut state = State::default();
    for number in 0..10 {
        let name = format!("n{number}");
        postgresql.run(&format!(
            "sql postgres 'CREATE ROLE {name} LOGIN; CREATE DATABASE {name}'
             sql plans 'CREATE SCHEMA {name}; GRANT USAGE ON SCHEMA {name} TO {name}'"
        ));
        mariadb.run(&format!("mariadb -e 'CREATE DATABASE {name}; CREATE USER {name}@localhost; GRANT SELECT ON {name}.* TO {name}@localhost'"));
        for (host, kind, attributes) in [
            (0, "postgresql_database", json!({"name": name})),
            (
                0,
                "postgresql_schema",
                json!({"name": name, "database": "plans"}),
            ),
            (
                0,
                "postgresql_extension",
                json!({"name": "plpgsql", "database": "plans"}),
            ),
            (
                0,
                "postgresql_role",
                json!({"name": name, "database_grants": {}, "schema_grants": {format!("plans.{name}"): ["USAGE"]}}),
            ),
            (
                0,
                "postgresql_setting",
                json!({"name": "work_mem", "value": "4MB"}),
            ),
            (1, "mysql_database", json!({"name": name})),
            (
                1,
                "mysql_user",
                json!({"name": name, "grants": {&name: ["SELECT"]}}),
            ),
            (
                1,
                "mysql_variable",
                json!({"name": "general_log", "value": "off"}),
            ),
        ] {
            state.add(&hosts[host], &name, synced(kind, attributes));
        }
    }
    postgresql
        .run(r#"sql postgres "ALTER SYSTEM SET log_statement = 'all'; SELECT pg_reload_conf()""#);
    log_calls(&postgresql.machine, "psql");
    log_calls(&mariadb.machine, "mariadb");
    lab.drift(&state, &[]).assert_clean(80);
    assert_eq!(postgresql.run("wc -l </var/log/calls"), "2");
    assert_eq!(postgresql.run("cat /var/log/postgresql/*.log | grep 'statement:' | grep -cv 'statement: \\(BEGIN\\|SET\\)'"), "2");
    assert_eq!(mariadb.run("wc -l </var/log/calls"), "1");
}

#[test]
#[ignore = "needs the lab"]
fn a_read_starts_no_stopped_service() {
    let lab = lab();
    let machine = lab.machine().with_servers().systemd().start();
    machine.sh("systemctl start docker.socket mariadb.socket");
    let host = machine.host("h").sudo();
    let mut state = State::default();
    for (kind, attributes) in [
        ("container", json!({"name": "a", "image": "b"})),
        ("container_volume", json!({"name": "a"})),
        ("firewalld", json!({"service": "ssh"})),
        ("mysql_database", json!({"name": "a"})),
        (
            "nm_connection",
            json!({"name": "a", "type": "ethernet", "ifname": "b"}),
        ),
        ("postgresql_database", json!({"name": "a"})),
        (
            "supervisor_program",
            json!({"name": "a", "state": "absent"}),
        ),
    ] {
        state.add(&host, kind, synced(kind, attributes));
    }
    let run = lab.drift(&state, &[]);
    run.assert_says("docker.service is stopped")
        .assert_says("mariadb.service is stopped");
    assert_eq!(run.report["counts"]["unread"], 7, "{}", run.stdout);
    let states = machine.sh(
        "systemctl is-active docker firewalld mariadb NetworkManager postgresql supervisor || true",
    );
    assert_eq!(Vec::from_iter(states.lines()), ["inactive"; 6]);
}
