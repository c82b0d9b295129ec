//! What one run of `muster` printed and reported.

use std::path::Path;
use std::process::Output;

use serde_json::Value;

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// The JSON report; null if none was written.
    pub report: Value,
}

impl Run {
    pub fn new(output: Output, report: &Path) -> Self {
        let report = std::fs::read(report)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok())
            .map(|report| crate::schema::conforming("report", report));
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
            report: report.unwrap_or_default(),
        }
    }

    /// A sorted line for each step that drifted or was not read, such as `motd@web1 gone`,
    /// `motd@web1 mode="0600"` or `motd@web1 unread:sudo`. A hash beside its content is left out.
    pub fn findings(&self) -> Vec<String> {
        let entries = |list: &str| self.report[list].as_array().into_iter().flatten();
        let drift = entries("drift").map(|entry| {
            let changes = entry["changes"].as_array().unwrap();
            let has_content = changes
                .iter()
                .any(|change| change["attribute"] == "content");
            let shown = changes
                .iter()
                .filter(|change| !(has_content && change["attribute"] == "sha256"));
            let shown = shown.map(|change| {
                format!(
                    "{}={}",
                    change["attribute"].as_str().unwrap(),
                    change["after"]
                )
            });
            let what = if entry["kind"] == "gone" {
                "gone".to_owned()
            } else {
                shown.collect::<Vec<_>>().join(" ")
            };
            format!("{} {what}", label(entry))
        });
        let unread = entries("unread").map(|entry| {
            format!(
                "{} unread:{}",
                label(entry),
                entry["cause"].as_str().unwrap()
            )
        });
        let mut findings: Vec<String> = drift.chain(unread).collect();
        findings.sort();
        findings
    }

    /// What the report says is behind the drift of a step such as `motd@web1`, as `subject: expected -> found`.
    pub fn explanations(&self, step: &str) -> Vec<String> {
        let entries = self.report["drift"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|entry| label(entry) == step);
        let explain = |finding: &Value| {
            let [subject, expected, found] =
                ["subject", "expected", "found"].map(|it| finding[it].as_str().unwrap());
            format!("{subject}: {expected} -> {found}")
        };
        entries
            .flat_map(|entry| entry["findings"].as_array())
            .flatten()
            .map(explain)
            .collect()
    }

    /// Why a step such as `motd@web1` was not read; empty if it was.
    pub fn detail(&self, step: &str) -> &str {
        let entry = self.report["unread"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|entry| label(entry) == step);
        entry
            .and_then(|entry| entry["detail"].as_str())
            .unwrap_or_default()
    }

    /// Asserts the findings, and the exit code that they call for.
    #[track_caller]
    pub fn assert_finds(&self, expected: &[impl AsRef<str>]) -> &Self {
        let mut expected: Vec<&str> = expected.iter().map(AsRef::as_ref).collect();
        expected.sort_unstable();
        assert_eq!(
            self.findings(),
            expected,
            "\n{}{}",
            self.stdout,
            self.stderr
        );
        let has_unread = expected.iter().any(|finding| finding.contains(" unread:"));
        let code = if has_unread {
            1
        } else if expected.is_empty() {
            0
        } else {
            2
        };
        assert_eq!(self.code, code, "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that exactly this many steps were read, and none drifted.
    #[track_caller]
    pub fn assert_clean(&self, steps: usize) -> &Self {
        self.assert_finds(&[""; 0]);
        assert_eq!(self.report["counts"]["unchanged"], steps);
        self
    }

    #[track_caller]
    pub fn assert_ok(&self) -> &Self {
        assert_eq!(self.code, 0, "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that the command failed, and said why.
    #[track_caller]
    pub fn assert_fails(&self, words: &str) -> &Self {
        assert_eq!(self.assert_says(words).code, 1);
        self
    }

    #[track_caller]
    pub fn assert_says(&self, words: &str) -> &Self {
        let printed = format!("{}{}", self.stdout, self.stderr);
        assert!(printed.contains(words), "expected {words:?} in:\n{printed}");
        self
    }

    #[track_caller]
    pub fn assert_never_says(&self, words: &str) -> &Self {
        let written = format!("{}{}{}", self.stdout, self.stderr, self.report);
        assert!(!written.contains(words), "found {words:?} in:\n{written}");
        self
    }
}

/// `conn3x_file.lab__motd["web1"]` as `motd@web1`.
fn label(entry: &Value) -> String {
    let address = entry["address"].as_str().unwrap();
    address
        .rsplit("__")
        .next()
        .unwrap()
        .replace("[\"", "@")
        .replace("\"]", "")
}
