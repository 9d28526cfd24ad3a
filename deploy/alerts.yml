# Example alert rules. Every replica gives the same figures for the fleet, so each rule takes the
# maximum over them. Test with: promtool test rules deploy/alerts_test.yml
groups:
  - name: qpacer
    rules:
      - alert: QpacerUnreachable
        expr: absent(qpacer_hosts)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can be scraped. Hosts keep their limits, but no other alert can fire.

      - alert: QpacerPolicyDegraded
        expr: max by (policy) (qpacer_policy_state{state="degraded"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Policy {{ $labels.policy }} does not hold everywhere. See /v1/policies/{{ $labels.policy }}.

      - alert: QpacerPolicyUnconfirmed
        expr: max by (policy) (qpacer_policy_state{state="converging"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Connected hosts have not confirmed policy {{ $labels.policy }}.

      - alert: QpacerBudgetOvercommitted
        expr: max by (policy) (qpacer_budget_overcommit_bytes_per_second) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The limits of budget {{ $labels.policy }} may add up to more than it.

      # A job that sends in bursts raises its finding only in some report intervals.
      - alert: QpacerUnlimitedTraffic
        expr: max(max_over_time(qpacer_findings{code="unlimited_traffic"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A job that a policy cannot limit sends more than it allows. See /v1/findings?code=unlimited_traffic.

      - alert: QpacerCriticalFinding
        expr: max by (code) (qpacer_findings{severity="critical", code!="unlimited_traffic"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A limit does not hold, or may not. See /v1/findings?code={{ $labels.code }}.

      - alert: QpacerFinding
        expr: max by (code) (qpacer_findings{severity="warning"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A device needs a look. See /v1/findings?code={{ $labels.code }}.
