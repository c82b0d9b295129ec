//! What the leader knows of a connected agent, for the status.

use std::collections::HashMap;

use muster_proto::{Hello, Reason, StepResult};

use crate::runs::scheduler::{AgentId, Decision, RunId};

#[derive(Clone)]
pub(crate) struct Presence {
    pub version: String,
    /// It stands until the agent reads a whole host in a later run.
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy)]
pub(crate) struct Fault {
    pub run: RunId,
    pub hosts: usize,
    pub reason: Reason,
}

impl Presence {
    pub(super) fn of(hello: &Hello) -> Self {
        Self {
            version: hello.version.chars().take(40).collect(),
            fault: None,
        }
    }
}

/// True if it has changed anything.
pub(super) fn note(
    connected: &mut HashMap<AgentId, Presence>,
    run: RunId,
    decision: &Decision,
) -> bool {
    let Decision::Answer {
        agent,
        steps,
        failed_agent,
    } = decision
    else {
        return false;
    };
    let lacks_settings = |step: &StepResult| {
        step.unread
            .as_ref()
            .is_some_and(|it| it.reason() == Reason::Settings)
    };
    let own_fault = steps
        .iter()
        .any(lacks_settings)
        .then_some((*agent, Reason::Settings));
    let mut has_changed = false;
    for (agent, reason) in failed_agent.iter().copied().chain(own_fault) {
        if let Some(presence) = connected.get_mut(&agent) {
            let earlier = presence
                .fault
                .filter(|fault| fault.run == run)
                .map_or(0, |fault| fault.hosts);
            presence.fault = Some(Fault {
                run,
                hosts: earlier + 1,
                reason,
            });
            has_changed = true;
        }
    }
    if let Some(presence) = connected.get_mut(agent) {
        let is_over =
            |fault: &mut Fault| fault.run < run && steps.iter().all(|step| step.unread.is_none());
        has_changed |= presence.fault.take_if(is_over).is_some();
    }
    has_changed
}
