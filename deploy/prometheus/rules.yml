# Alert rules for the /metrics of muster's controllers.
# Each controller that is in step reports every project, so the rules take the maximum.
# With several clusters in one Prometheus, add the label that tells them apart to each "by".
groups:
  - name: muster-checks
    rules:
      - alert: MusterDrift
        expr: max by (project) (muster_drifted_steps{state="open"}) > 0
        for: 24h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.project }} has had drift for a day. Put it back, accept it or waive it."
      - alert: MusterCheckFailing
        expr: max by (project) (muster_last_check_failed) == 1
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "Checks of {{ $labels.project }} fail. `muster project history` says why."
      - alert: MusterCheckOverdue
        expr: max by (project) (muster_check_overdue) == 1
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.project }} has missed two scheduled checks."
      - alert: MusterCoverageLow
        expr: max by (project) (muster_coverage_ratio) < 0.95
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the steps of {{ $labels.project }} are read."
      - alert: MusterWaiverExpiring
        expr: min by (project) (muster_waiver_expiry_timestamp_seconds) - time() < 3 * 86400
        labels: { severity: info }
        annotations:
          summary: "A waiver of {{ $labels.project }} ends within three days."
      - alert: MusterAlertsStuck
        expr: max by (project, channel) (muster_alerts_waiting) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "Alerts of {{ $labels.project }} do not reach {{ $labels.channel }}. `muster project list` says why."
      - alert: MusterAlertsDropped
        expr: max by (project, channel) (delta(muster_alerts_dropped[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Alerts of {{ $labels.project }} for {{ $labels.channel }} were given up."

  - name: muster-cluster
    rules:
      - alert: MusterNoLeader
        expr: absent(muster_ready == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No controller is in step with a leader, so nothing is checked."
      - alert: MusterProjectsWithheld
        expr: max(muster_projects_withheld) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No rule can see any project. Give Prometheus the token of the controllers' --metrics-token-file."
      - alert: MusterControllerDown
        expr: max(muster_raft_voters{state="down"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A controller is down. `muster status` names it."
      - alert: MusterElectionsFrequent
        expr: max(delta(muster_raft_term[30m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "The leader keeps changing. Check the controllers' network and disks."
      - alert: MusterZoneWithoutAgent
        expr: max by (zone) (muster_agents{state="connected"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Zone {{ $labels.zone }} has no agent, so its hosts cannot be read."
      - alert: MusterAgentDown
        expr: max by (zone) (muster_agents{state="down"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "An agent of zone {{ $labels.zone }} is down. Start it, or revoke it."
      - alert: MusterMemberProblem
        expr: max by (role) (muster_members_with_problem) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "One {{ $labels.role }} or more has a problem. `muster status` says which."
      # Admins can renew late, and a viewer's expiry stops nothing.
      - alert: MusterCertificateExpiring
        expr: min by (holder) (muster_certificate_expiry_timestamp_seconds{holder!~"admin|viewer"}) - time() < 14 * 86400
        labels: { severity: warning }
        annotations:
          summary: "A certificate ({{ $labels.holder }}) ends within two weeks."
