//! Searches in a large project, and its feed of events.

use muster_lab::Process;
use muster_lab::state::sha256;
use serde_json::Value;

use super::{Central, fleet};
use crate::measure::{Row, Target, median, seconds};

impl Central<'_> {
    pub(super) fn searches(&self) -> Vec<Row> {
        let pass = self.viewer_pass();
        let (first, _) = self.fetch(&pass, "/api/v1/find?subject=package:app1", None);
        let mut times = Vec::new();
        for (query, hosts) in [
            (
                "subject=package:app7&value=1.2.3".to_owned(),
                Some(self.hosts),
            ),
            (format!("value={}", sha256(&fleet::name(4242))), Some(1)),
            (format!("q={}", sha256(&fleet::name(4242))), Some(1)),
            (
                "subject=unit:app3.service&limit=role7".to_owned(),
                Some(self.hosts / 20),
            ),
            ("subject=package:*".to_owned(), Some(self.hosts)),
            ("subject=/etc/app/host".to_owned(), Some(1)),
            ("value=4755".to_owned(), None),
            ("limit=host-000097&since=tuesday".to_owned(), None),
            ("limit=host-000097&since=400d".to_owned(), None),
            ("since=7d".to_owned(), None),
        ] {
            let answer: Value = serde_json::from_slice(
                &self.fetch(&pass, &format!("/api/v1/find?{query}"), None).1,
            )
            .unwrap();
            let found = answer["answers"][0]["matches"][0]["host_count"].as_u64();
            assert!(
                hosts.is_none_or(|hosts| found == Some(hosts as u64)),
                "{query}: {found:?}"
            );
            for path in [format!("/find?{query}"), format!("/api/v1/find?{query}")] {
                let time = median(
                    &path,
                    (0..5).map(|_| self.fetch(&pass, &path, None).0).collect(),
                );
                times.push((time, path));
            }
        }
        let (slowest, path) = times.iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let row = |case, result, unit| Row::new(case, String::new(), result, unit, Target::None);
        vec![
            Row::new(
                "The slowest search",
                format!("`{path}`, of {}", times.len()),
                *slowest,
                " ms",
                Target::AtMost(200.0),
            ),
            row(
                "The first search of a controller, which makes the catalogue",
                first,
                " ms",
            ),
            row(
                "The controller's peak memory with that",
                self.peak_memory(),
                " MB",
            ),
        ]
    }

    pub(super) fn events(&self) -> Vec<Row> {
        let controller = format!("/proc/{}", self.cluster.controllers[0].0.id());
        let stream = |flags: &str| {
            // From here on, the peak starts at what it holds now.
            std::fs::write(format!("{controller}/clear_refs"), "5").unwrap();
            let before = self.peak_memory();
            let mut command =
                self.lab
                    .muster(&["time", "--quiet", "--format=%M", "--output=memory"]);
            command
                .args(["events", "--credentials", &self.cluster.admin])
                .args(flags.split_whitespace());
            let mut output = None;
            let time = seconds(|| output = Some(Process::start(&mut command).wait()));
            let text = String::from_utf8(output.unwrap().stdout).unwrap();
            let own = self.lab.sh("cat memory").parse::<f64>().unwrap() * 1.024e-3;
            (text, time, own, self.peak_memory() - before)
        };
        let (all, time, command, growth) = stream("");
        let lines = Vec::from_iter(all.lines());
        assert!(all.matches(r#""type":"drift.new""#).count() >= 40_000);
        let cursor = lines[lines.len() * 9 / 10].parse::<Value>().unwrap()["cursor"].take();
        let (_, _, command_for_tenth, growth_for_tenth) =
            stream(&format!("--after {}", cursor.as_str().unwrap()));
        let size = format!("{} events, {} MB", lines.len(), all.len() / 1_000_000);
        vec![
            Row::new("All events of the 400 days", size, time, " s", Target::None),
            Row::megabytes(
                "The command's peak memory, against that for the last tenth",
                [command, command_for_tenth],
                1.5,
            ),
            Row::new(
                "What they add to the controller's",
                format!("the last tenth: {growth_for_tenth:.0} MB"),
                growth,
                " MB",
                Target::AtMost(20.0),
            ),
        ]
    }
}
