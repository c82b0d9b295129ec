//! `--place`: rules that send steps to a zone, whatever their addresses are.

use std::fmt;
use std::str::FromStr;

use muster_proto::ZoneRule;

use crate::address::{Address, encloses};
use crate::selection::Candidate;
use muster_drift::{Groups, HostPattern};

/// `ZONE=host:PATTERN`, `ZONE=circuit:NAME` or `ZONE=module:ADDRESS`.
#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    zone: String,
    subject: Subject,
}

#[derive(Clone, Debug)]
enum Subject {
    Hosts(HostPattern),
    /// The circuit's name and `__`.
    Circuit(String),
    Module(String),
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let form = "write it like eu=host:web*, eu=circuit:web or eu=module:module.edge";
        let (zone, subject) = text
            .split_once('=')
            .filter(|(zone, _)| !zone.is_empty())
            .ok_or(form)?;
        let subject = match subject.split_once(':').ok_or(form)? {
            ("host", pattern) => Subject::Hosts(pattern.parse()?),
            ("circuit", name) => Subject::Circuit(format!("{name}__")),
            ("module", address) => {
                let address = format!(
                    "module.{}",
                    address.strip_prefix("module.").unwrap_or(address)
                );
                Subject::Module(Address::parse(&address)?.to_string())
            }
            _ => return Err(form.into()),
        };
        Ok(Self {
            text: text.to_owned(),
            zone: zone.to_owned(),
            subject,
        })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Rule {
    pub fn among(&self, groups: Option<&Groups<'_>>) -> Self {
        match (&self.subject, groups) {
            (Subject::Hosts(pattern), Some(groups)) => Self {
                subject: Subject::Hosts(pattern.among(groups)),
                ..self.clone()
            },
            _ => self.clone(),
        }
    }

    pub fn covers(&self, step: &Candidate<'_>) -> bool {
        match &self.subject {
            Subject::Hosts(pattern) => step
                .host_and_item
                .is_some_and(|(host, item)| pattern.matches_step(host, item)),
            Subject::Circuit(prefix) => step
                .resource
                .rsplit('.')
                .next()
                .is_some_and(|name| name.starts_with(prefix)),
            Subject::Module(module) => encloses(module, step.address),
        }
    }

    pub fn idle_warning(&self) -> String {
        format!("--place {self} places no step.")
    }

    pub fn zone_rule(&self) -> ZoneRule {
        ZoneRule {
            zone: self.zone.clone(),
            rule: self.text.clone(),
        }
    }
}
