# promtool test rules rules.test.yml
# Each rule fires once, however many controllers report, and not for what is calm.
rule_files: [rules.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - { series: 'muster_drifted_steps{project="prod",state="open",instance="a"}', values: 3x400 }
      - { series: 'muster_drifted_steps{project="prod",state="open",instance="b"}', values: 3x400 }
      - { series: 'muster_drifted_steps{project="calm",state="waived"}', values: 3x400 }
      - { series: 'muster_last_check_failed{project="prod"}', values: 1x30 }
      - { series: 'muster_last_check_failed{project="calm"}', values: 0x23 1x6 }
      - { series: 'muster_check_overdue{project="prod"}', values: 1x30 }
      - { series: 'muster_check_overdue{project="calm"}', values: 0x30 }
      - { series: 'muster_coverage_ratio{project="prod"}', values: 0.5x30 }
      - { series: 'muster_coverage_ratio{project="calm"}', values: 0.99x30 }
      - { series: 'muster_waiver_expiry_timestamp_seconds{project="prod"}', values: 86400x30 }
      - { series: 'muster_waiver_expiry_timestamp_seconds{project="calm"}', values: 864000x30 }
      - { series: 'muster_alerts_waiting{project="prod",channel="slack"}', values: 2x30 }
      - { series: 'muster_alerts_waiting{project="calm",channel="slack"}', values: 0x23 2x6 }
      - { series: 'muster_alerts_dropped{project="prod",channel="slack"}', values: 0x20 1x9 }
      - { series: 'muster_alerts_dropped{project="calm",channel="slack"}', values: 7x30 }
      - { series: 'muster_members_with_problem{role="agent"}', values: 1x30 }
      - { series: 'muster_members_with_problem{role="controller"}', values: 0x23 1x6 }
      - { series: 'muster_ready{instance="a"}', values: 1x12 0x17 }
      - { series: 'muster_ready{instance="b"}', values: 0x12 }
      - { series: 'muster_raft_voters{state="down"}', values: 0x12 1x17 }
      - { series: 'muster_raft_term', values: 1x12 1+2x17 }
      - { series: 'muster_agents{zone="eu",state="connected"}', values: 0x30 }
      - { series: 'muster_agents{zone="calm",state="connected"}', values: 1x30 }
      - { series: 'muster_agents{zone="eu",state="down"}', values: 1x30 }
      - { series: 'muster_agents{zone="calm",state="down"}', values: 0x30 }
      - { series: 'muster_certificate_expiry_timestamp_seconds{holder="runner"}', values: 86400x30 }
      - { series: 'muster_certificate_expiry_timestamp_seconds{holder="viewer"}', values: 86400x30 }
      - { series: 'muster_certificate_expiry_timestamp_seconds{holder="self"}', values: 7776000x30 }
    alert_rule_test:
      - alertname: MusterDrift
        eval_time: 25h
        exp_alerts:
          - exp_labels: { severity: warning, project: prod }
            exp_annotations:
              summary: "prod has had drift for a day. Put it back, accept it or waive it."
      - alertname: MusterCheckFailing
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: critical, project: prod }
            exp_annotations:
              summary: "Checks of prod fail. `muster project history` says why."
      - alertname: MusterCheckOverdue
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: critical, project: prod }
            exp_annotations:
              summary: "prod has missed two scheduled checks."
      - alertname: MusterCoverageLow
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning, project: prod }
            exp_annotations:
              summary: "Only 50% of the steps of prod are read."
      - alertname: MusterWaiverExpiring
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: info, project: prod }
            exp_annotations:
              summary: "A waiver of prod ends within three days."
      - alertname: MusterAlertsStuck
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: critical, project: prod, channel: slack }
            exp_annotations:
              summary: "Alerts of prod do not reach slack. `muster project list` says why."
      - alertname: MusterAlertsDropped
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning, project: prod, channel: slack }
            exp_annotations:
              summary: "Alerts of prod for slack were given up."
      - alertname: MusterNoLeader
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "No controller is in step with a leader, so nothing is checked."
      - alertname: MusterControllerDown
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "A controller is down. `muster status` names it."
      - alertname: MusterElectionsFrequent
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "The leader keeps changing. Check the controllers' network and disks."
      - alertname: MusterZoneWithoutAgent
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: critical, zone: eu }
            exp_annotations:
              summary: "Zone eu has no agent, so its hosts cannot be read."
      - alertname: MusterAgentDown
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning, zone: eu }
            exp_annotations:
              summary: "An agent of zone eu is down. Start it, or revoke it."
      - alertname: MusterMemberProblem
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning, role: agent }
            exp_annotations:
              summary: "One agent or more has a problem. `muster status` says which."
      - alertname: MusterCertificateExpiring
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: warning, holder: runner }
            exp_annotations:
              summary: "A certificate (runner) ends within two weeks."
      - { alertname: MusterNoLeader, eval_time: 50m, exp_alerts: [] }
      - { alertname: MusterControllerDown, eval_time: 50m, exp_alerts: [] }
      - { alertname: MusterElectionsFrequent, eval_time: 50m, exp_alerts: [] }
