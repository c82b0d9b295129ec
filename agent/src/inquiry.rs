//! One more round, for a session that found drift: when each subject changed, what its package says of it, and
//! what the logs have for that moment. It does no I/O, and changes no verdict.

mod changed;
mod database;
mod leads;
mod logs;
mod provenance;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use muster_proto::{StepResult, Trace};

use crate::kinds::Readable;
use crate::probe::batch::{end_marker, frames, write_round};
use crate::probe::script::{Script, random_token};
use changed::Changed;
use database::Database;
use leads::Moment;
use provenance::Judge;

pub(crate) const MAX_SECONDS: u32 = 60;
/// Above all that the script lets through.
pub(crate) const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// Those past this many get no evidence.
const MAX_SUBJECTS: usize = 50_000;
/// The host looks for this many names in each line of its logs.
const MAX_NAMES: usize = 200;

pub(crate) struct Inquiry {
    subjects: Vec<Changed>,
    reads_logs: bool,
    token: String,
}

/// What the host printed, by the name of each part. A part that it did not finish is empty.
struct Parts<'a>(HashMap<&'a [u8], Cow<'a, str>>);

impl Inquiry {
    /// None if there is nothing to ask.
    pub(crate) fn about(
        steps: &[Readable<'_>],
        results: &[StepResult],
        reads_logs: bool,
    ) -> Option<Self> {
        let answered = steps.iter().zip(results).enumerate();
        let mut subjects = Vec::from_iter(
            answered.flat_map(|(position, (step, result))| Changed::all(position, step, result)),
        );
        // A flood of files must not push out the packages that explain them.
        subjects.sort_by_key(|subject| subject.class == "file");
        subjects.truncate(MAX_SUBJECTS);
        (!subjects.is_empty()).then(|| Self {
            subjects,
            reads_logs,
            token: random_token(),
        })
    }

    /// For a shell that has run a session's first round.
    pub(crate) fn script(&self, seconds: u32) -> Vec<u8> {
        let mut script = Script::default();
        let mut set = |variable: &str, values: BTreeSet<&str>| {
            let lines = Vec::from_iter(values).join("\n");
            script.code(variable).code("=").quoted(lines).code("\n");
        };
        let all = || self.subjects.iter();
        let packages = all()
            .filter(|it| it.class == "package")
            .map(Changed::package_name);
        let packaged = Vec::from_iter(all().flat_map(provenance::paths_to_look_up));
        let dated = BTreeSet::from_iter(all().flat_map(Changed::dating_paths));
        set("dated", dated.clone());
        set("links", self.links());
        set(
            "packaged",
            packaged
                .iter()
                .map(String::as_str)
                .filter(|path| !dated.contains(path))
                .collect(),
        );
        set("packages", packages.collect());
        set(
            "names",
            all().map(Changed::name_in_logs).take(MAX_NAMES).collect(),
        );

        let adds = |classes: &[&str]| {
            all().any(|it| it.is_recorded && it.is_added() && classes.contains(&it.class))
        };
        let has_undated = all().any(|it| it.dating_paths().is_empty());
        script.library(include_str!("inquiry/packages.sh"));
        let mut calls = String::from("find_family; mark family\ndate_all\n");
        if adds(&["package"]) {
            calls += "dependencies | head -c 4194304; mark dependencies\n";
        }
        if adds(&["user", "group"]) {
            calls += "account_scripts | head -c 1048576; mark scripts\n";
        }
        if !packaged.is_empty() {
            calls += "look_up; mark files\n";
        }
        // Last, so that no log can cost an explanation.
        if self.reads_logs {
            script.library(include_str!("inquiry/logs.sh"));
            calls += if has_undated {
                "read_logs undated\n"
            } else {
                "read_logs\n"
            };
        }
        write_round(&mut script, &self.token, seconds, |script| {
            _ = script.code(calls)
        });
        script.finish()
    }

    pub(crate) fn end_marker(&self) -> String {
        end_marker(&self.token)
    }

    fn links(&self) -> BTreeSet<&str> {
        let links = self.subjects.iter().filter(|it| it.is_live_link());
        links.map(|link| link.name.as_str()).collect()
    }

    /// Adds the evidence in `output` to the results that this inquiry is about.
    pub(crate) fn absorb(&self, output: &[u8], results: &mut [StepResult]) {
        let parts = Parts::of(output, &self.token);
        let database = Database::read(&parts, self.links());
        let judge = Judge::new(&self.subjects, &database);
        let entries = logs::entries(&parts);
        let mut positions: HashMap<(usize, usize), u32> = HashMap::new();
        for subject in &self.subjects {
            let result = &mut results[subject.step];
            let provenance = judge.provenance(subject);
            let moment = Moment::of(subject, &database);
            let package = provenance.as_ref().map(|it| it.package.as_str());
            let mut leads = Vec::new();
            let choice = leads::choose(subject, package, moment, &entries);
            for index in choice.entries {
                leads.push(*positions.entry((subject.step, index)).or_insert_with(|| {
                    result.leads.push(entries[index].lead.clone());
                    result.leads.len() as u32 - 1
                }));
            }
            let changed_ms = moment.exact_ms();
            if changed_ms != 0 || provenance.is_some() || !leads.is_empty() {
                result.traces.push(Trace {
                    element: subject.element().to_owned(),
                    changed_ms,
                    provenance,
                    leads,
                    is_named: choice.is_named,
                });
            }
        }
    }
}

impl<'a> Parts<'a> {
    fn of(output: &'a [u8], token: &str) -> Self {
        let parts = frames(output, token).into_iter();
        Self(
            parts
                .map(|(name, (bytes, _))| (name, String::from_utf8_lossy(bytes)))
                .collect(),
        )
    }

    fn lines(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(name.as_bytes()).map_or("", |text| text).lines()
    }
}
