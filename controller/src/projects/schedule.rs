//! When a project is checked. Every controller works out the same times, jitter included.

use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use muster_link::sha256;
use muster_proto::Timing;

use super::definition::{InvalidSetting, at};

const HOUR_MS: i64 = 3600 * 1000;
const MAX_DEFAULT_JITTER_MS: i64 = 5 * 60 * 1000;
/// A pattern whose times end before this, in 2200, names its years.
const FAR_FUTURE_MS: i64 = 7_258_118_400_000;
/// A new leader's clock may be this far behind the last one's without a time getting a second check.
const SKEW_MS: i64 = 10_000;
/// The shortest gap of a pattern is sought among this many of its times.
const SAMPLED_TIMES: usize = 64;

pub(crate) struct Schedule {
    cadence: Cadence,
    jitter_ms: i64,
    /// The project's name, so that projects with one schedule start apart.
    seed: String,
}

enum Cadence {
    Manual,
    /// At whole multiples of this many milliseconds, in Unix time.
    Every(i64),
    Cron(Box<Cron>, TimeZone),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Due {
    /// The time that the schedule names.
    pub slot_ms: i64,
    /// The same with its jitter.
    pub start_ms: i64,
    /// The clock has gone back, to before times that have had their check.
    pub rewinds: bool,
}

impl Schedule {
    pub(crate) fn new(project: &str, timing: &Timing) -> Result<Self, InvalidSetting> {
        let cadence = match (timing.every_seconds, timing.cron.as_str()) {
            (_, "") if !timing.time_zone.is_empty() => {
                return Err(at("time-zone")("`time-zone` is only for a cron pattern"));
            }
            (0, "") => Cadence::Manual,
            (seconds, "") => Cadence::Every(i64::from(seconds) * 1000),
            (_, pattern) => {
                let forms = r#"a time such as "30m", a cron pattern such as "0 6 * * mon-fri", or "manual""#;
                let cron = parse_as_cron_does(pattern).map_err(|error| {
                    at("schedule")(format!("`schedule` must be {forms} ({error})"))
                })?;
                Cadence::Cron(
                    Box::new(cron),
                    time_zone(&timing.time_zone).map_err(at("time-zone"))?,
                )
            }
        };
        let mut schedule = Self {
            cadence,
            jitter_ms: 0,
            seed: project.to_owned(),
        };
        if schedule.is_manual() {
            return Ok(schedule);
        }
        let gap_ms = schedule
            .shortest_gap_ms()
            .ok_or("the cron pattern names no time that comes again")
            .map_err(at("schedule"))?;
        schedule.jitter_ms = match timing
            .jitter_seconds
            .map(|seconds| i64::from(seconds) * 1000)
        {
            None => MAX_DEFAULT_JITTER_MS.min(gap_ms / 10),
            Some(jitter_ms) if jitter_ms <= gap_ms => jitter_ms,
            Some(_) => {
                return Err(at("jitter")(format!(
                    "`jitter` is longer than the {} between checks",
                    in_words(gap_ms)
                )));
            }
        };
        Ok(schedule)
    }

    /// For a project whose own schedule this controller cannot follow. Its checks then say so.
    pub(crate) fn hourly() -> Self {
        Self {
            cadence: Cadence::Every(HOUR_MS),
            jitter_ms: 0,
            seed: String::new(),
        }
    }

    pub(crate) fn is_manual(&self) -> bool {
        matches!(self.cadence, Cadence::Manual)
    }

    pub(crate) fn has_an_end(&self) -> bool {
        !self.is_manual() && self.slot_after(FAR_FUTURE_MS).is_none()
    }

    /// The next check, when times up to `covered_ms` have had theirs. Those that were missed are
    /// made up for by one check, which starts in the past.
    pub(crate) fn next(&self, covered_ms: i64, now_ms: i64) -> Option<Due> {
        if covered_ms > now_ms + SKEW_MS && !self.is_manual() {
            return Some(Due {
                slot_ms: now_ms,
                start_ms: now_ms,
                rewinds: true,
            });
        }
        let first = self.due(self.slot_after(covered_ms)?);
        let earlier = |&slot: &i64| self.slot_before(slot);
        let passed = std::iter::successors(self.slot_before(now_ms + 1), earlier)
            .take_while(|&it| it > first.slot_ms);
        Some(
            passed
                .map(|slot| self.due(slot))
                .find(|due| due.start_ms <= now_ms)
                .unwrap_or(first),
        )
    }

    /// By then, a whole check has been missed or has failed.
    pub(crate) fn second_start_after(&self, time_ms: i64) -> Option<i64> {
        Some(
            self.due(self.slot_after(self.slot_after(time_ms)?)?)
                .start_ms,
        )
    }

    fn due(&self, slot_ms: i64) -> Due {
        let hash = sha256(format!("{} {slot_ms}", self.seed).as_bytes());
        let random = hash[..7]
            .iter()
            .fold(0, |number, &byte| number << 8 | i64::from(byte));
        Due {
            slot_ms,
            start_ms: slot_ms + random % self.jitter_ms.max(1),
            rewinds: false,
        }
    }

    fn slot_after(&self, time_ms: i64) -> Option<i64> {
        match &self.cadence {
            Cadence::Manual => None,
            Cadence::Every(gap) => Some((time_ms.div_euclid(*gap) + 1) * gap),
            Cadence::Cron(cron, zone) => {
                let from = Timestamp::from_second(time_ms.div_euclid(1000))
                    .ok()?
                    .to_zoned_datetime(zone.clone());
                let later = cron
                    .iter_after(from)
                    .take(4)
                    .map(|time| time.timestamp().as_millisecond());
                later.filter(|&slot| slot > time_ms).min()
            }
        }
    }

    fn slot_before(&self, time_ms: i64) -> Option<i64> {
        match &self.cadence {
            Cadence::Manual => None,
            Cadence::Every(gap) => Some((time_ms - 1).div_euclid(*gap) * gap),
            Cadence::Cron(cron, zone) => {
                let from = Timestamp::from_second((time_ms + 999).div_euclid(1000))
                    .ok()?
                    .to_zoned_datetime(zone.clone());
                let earlier = cron
                    .iter_before(from)
                    .take(4)
                    .map(|time| time.timestamp().as_millisecond());
                earlier.filter(|&slot| slot < time_ms).max()
            }
        }
    }

    fn shortest_gap_ms(&self) -> Option<i64> {
        // From a fixed day, so that the answer is the same whenever it is asked for.
        const START_MS: i64 = 1_767_225_600_000;
        let slots = std::iter::successors(self.slot_after(START_MS), |&slot| self.slot_after(slot));
        Vec::from_iter(slots.take(SAMPLED_TIMES))
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .min()
    }
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.cadence {
            Cadence::Manual => f.write_str("on request"),
            Cadence::Every(gap) => write!(f, "every {}", in_words(*gap)),
            Cadence::Cron(cron, zone) => write!(
                f,
                "cron {} ({})",
                cron.as_str(),
                zone.iana_name().unwrap_or("UTC")
            ),
        }
    }
}

/// cron(8) looks only at whether a field starts with `*`.
fn parse_as_cron_does(pattern: &str) -> Result<Cron, CronError> {
    let fields = Vec::from_iter(pattern.split_whitespace());
    let without_seconds = &fields[usize::from(fields.len() > 5)..];
    let [minute, hour, day, weekday] =
        [0, 1, 2, 4].map(|at| without_seconds.get(at).is_none_or(|it| it.starts_with('*')));
    // A fixed time runs once when the clocks change, even if its hour is skipped or repeated.
    let rule = if minute || hour {
        FixedTimeRule::SingleValue
    } else {
        FixedTimeRule::All
    };
    CronParser::builder()
        .fixed_time_rule(rule)
        .dom_and_dow(day || weekday)
        .build()
        .parse(pattern)
}

fn time_zone(name: &str) -> Result<TimeZone, String> {
    match name {
        "" => Ok(TimeZone::UTC),
        name => TimeZone::get(name).map_err(|_| {
            format!("`{name}` is not a time zone in this machine's tzdata. Name one such as Europe/Berlin")
        }),
    }
}

fn in_words(duration_ms: i64) -> String {
    match duration_ms % (24 * HOUR_MS) {
        0 => format!("{}d", duration_ms / (24 * HOUR_MS)),
        _ => format!("{:#}", SignedDuration::from_millis(duration_ms)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cron(pattern: &str, time_zone: &str) -> Result<Schedule, InvalidSetting> {
        Schedule::new(
            "p",
            &Timing {
                cron: pattern.into(),
                time_zone: time_zone.into(),
                ..Timing::default()
            },
        )
    }

    fn ms(time: &str) -> i64 {
        time.parse::<Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn each_time_gets_one_check_whenever_leaders_look() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut timing = Timing {
                jitter_seconds: Some(random.u32(0..=60)),
                ..Timing::default()
            };
            if random.bool() {
                timing.every_seconds = 120
            } else {
                timing.cron = "*/2 * * * *".into()
            };
            let schedule = Schedule::new(&seed.to_string(), &timing).unwrap();
            let start = ms("2030-01-01T00:00:00Z");
            let (mut now, mut covered, mut slots) = (start, start, Vec::new());
            while slots.len() < 20 {
                // An outage shorter than the gap less the jitter, and a clock that may be behind.
                now += random.i64(0..50_000);
                let clock = now - random.i64(0..5000);
                let due = schedule.next(covered, clock).unwrap();
                assert!((0..60_000).contains(&(due.start_ms - due.slot_ms)));
                if due.start_ms <= clock {
                    covered = due.slot_ms;
                    slots.push((due.slot_ms - start) / 120_000);
                }
            }
            assert_eq!(slots, Vec::from_iter(1..=20), "seed {seed}");
        }
    }

    #[test]
    fn missed_times_are_made_up_for_once() {
        let (schedule, now) = (cron("0 * * * *", "").unwrap(), ms("2030-01-09T07:30:00Z"));
        let late = schedule.next(ms("2030-01-01T00:00:00Z"), now).unwrap();
        assert_eq!(late.slot_ms, ms("2030-01-09T07:00:00Z"));
        assert_eq!(
            schedule.next(late.slot_ms, now).unwrap().slot_ms,
            ms("2030-01-09T08:00:00Z")
        );
    }

    #[test]
    fn a_daily_check_is_daily_when_the_clocks_change() {
        let schedule = cron("30 2 * * *", "Europe/Berlin").unwrap();
        for start in ["2030-03-28T12:00:00Z", "2030-10-24T12:00:00Z"] {
            let (mut covered, mut checks) = (ms(start), 0);
            for now in (0..5 * 24 * 6).map(|step| ms(start) + step * 600_000) {
                if let Some(due) = schedule
                    .next(covered, now)
                    .filter(|due| due.start_ms <= now)
                {
                    (covered, checks) = (due.slot_ms, checks + 1);
                }
            }
            assert_eq!(checks, 5, "from {start}");
        }
    }

    #[test]
    fn patterns_run_when_cron_runs_them() {
        let next = |pattern, after| {
            let schedule = cron(pattern, "Europe/Berlin").unwrap();
            Timestamp::from_millisecond(schedule.slot_after(ms(after)).unwrap())
                .unwrap()
                .to_string()
        };
        // Summer time starts on 31 March 2030 at 01:00 UTC, and ends on 27 October at the same time.
        for times in [
            "30 2",
            "30 2,14",
            "0,30 2",
            "30 2-3",
            "0-30/10 2",
            "30 0-23/2",
        ] {
            let pattern = format!("{times} * * *");
            let schedule = cron(&pattern, "Europe/Berlin").unwrap();
            assert_eq!(
                schedule.slot_after(ms("2030-03-31T00:45:00Z")),
                Some(ms("2030-03-31T01:00:00Z")),
                "{times}"
            );
            assert!(
                schedule.slot_after(ms("2030-10-27T00:45:00Z")) >= Some(ms("2030-10-27T02:00:00Z")),
                "{times}"
            );
        }
        assert_eq!(
            next("30 * * * *", "2030-10-27T00:45:00Z"),
            "2030-10-27T01:30:00Z"
        );
        assert_eq!(
            next("*/20 2 * * *", "2030-03-31T00:45:00Z"),
            "2030-04-01T00:00:00Z"
        );
        // 1 January 2030 is a Tuesday.
        assert_eq!(
            next("0 1 */2 * mon", "2030-01-01T12:00:00Z"),
            "2030-01-07T00:00:00Z"
        );
        assert_eq!(
            next("0 1 1-31/2 * mon", "2030-01-01T12:00:00Z"),
            "2030-01-03T00:00:00Z"
        );
        assert_eq!(
            next("0 1 9 * */2", "2030-01-01T12:00:00Z"),
            "2030-02-09T00:00:00Z"
        );
        assert!(cron("0 0 6 * 1 * 2026-2099", "").unwrap().has_an_end());
        assert!(!cron("0 0 29 2 *", "").unwrap().has_an_end());
    }

    #[test]
    fn a_clock_that_has_gone_back_gets_a_check_at_once() {
        let (schedule, now) = (cron("@daily", "").unwrap(), ms("2030-01-09T07:30:00Z"));
        let due = schedule.next(ms("2031-01-01T00:00:00Z"), now).unwrap();
        assert!(due.rewinds && due.start_ms == now);
        assert!(!schedule.next(now + 5000, now).unwrap().rewinds);
    }

    #[test]
    fn jitter_differs_between_projects_and_bad_timings_are_refused() {
        let timing = Timing {
            every_seconds: 3600,
            ..Timing::default()
        };
        let [a, b] =
            ["a", "b"].map(|name| Schedule::new(name, &timing).unwrap().next(0, 0).unwrap());
        assert!(a.slot_ms == b.slot_ms && a.start_ms != b.start_ms);
        assert!(
            Schedule::new(
                "p",
                &Timing {
                    jitter_seconds: Some(3601),
                    ..timing
                }
            )
            .is_err()
        );
        assert!(
            cron("0 0 31 2 *", "").is_err()
                && cron("often", "").is_err()
                && cron("@daily", "Mars").is_err()
        );
    }
}
