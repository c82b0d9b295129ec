//! A bar for each zone on standard error, if that is a terminal.

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use muster_proto::{JobResult, RunSummary, Verdict};

use crate::render::terminal::escape;

#[derive(Default)]
pub(crate) struct Progress {
    bars: MultiProgress,
    zones: BTreeMap<String, Zone>,
}

struct Zone {
    bar: ProgressBar,
    drifted: usize,
    unread: usize,
}

impl Progress {
    pub(crate) fn expect(&mut self, run: &RunSummary) {
        let style = ProgressStyle::with_template(
            "{prefix:10} {bar:24} {pos}/{len} hosts  {elapsed}  {msg}",
        )
        .expect("valid");
        for (name, &hosts) in BTreeMap::from_iter(&run.zones) {
            self.zones.entry(name.clone()).or_insert_with(|| {
                let bar = self.bars.add(
                    ProgressBar::new(hosts.into())
                        .with_style(style.clone())
                        .with_finish(ProgressFinish::AndClear),
                );
                bar.set_prefix(if name.is_empty() {
                    "(no zone)".into()
                } else {
                    escape(name)
                });
                if !bar.is_hidden() {
                    bar.enable_steady_tick(Duration::from_millis(200));
                }
                Zone {
                    bar,
                    drifted: 0,
                    unread: 0,
                }
            });
        }
    }

    pub(crate) fn add(&mut self, result: &JobResult) {
        let Some(zone) = self.zones.get_mut(&result.zone) else {
            return;
        };
        let has = |verdicts: &[Verdict]| {
            result
                .steps
                .iter()
                .any(|step| verdicts.contains(&step.verdict()))
        };
        zone.drifted += usize::from(has(&[Verdict::Changed, Verdict::Gone]));
        zone.unread += usize::from(has(&[Verdict::Unread]));
        zone.bar.set_message(format!(
            "{} with drift, {} with unread steps",
            zone.drifted, zone.unread
        ));
        zone.bar.inc(1);
    }
}
