rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one replica is enough
    interval: 1m
    input_series:
      - {series: 'qpacer_hosts{instance="a",connected="true"}', values: 4 stale}
      - {series: 'qpacer_hosts{instance="b",connected="true"}', values: 4x5 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: QpacerUnreachable}
      - eval_time: 8m
        alertname: QpacerUnreachable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica can be scraped. Hosts keep their limits, but no other alert can fire.

  - name: two replicas raise one alert, and a failover raises none
    interval: 1m
    input_series:
      - {series: 'qpacer_policy_state{instance="a",policy="train",state="degraded"}', values: 1x5 0x5}
      - {series: 'qpacer_policy_state{instance="b",policy="train",state="degraded"}', values: 1x5 0x5}
      - {series: 'qpacer_policy_state{instance="a",policy="blip",state="degraded"}', values: 0 0 1 0x8}
      - {series: 'qpacer_policy_state{instance="a",policy="slow",state="converging"}', values: 1x10}
    alert_rule_test:
      - eval_time: 2m
        alertname: QpacerPolicyDegraded
        exp_alerts:
          - exp_labels: {severity: critical, policy: train}
            exp_annotations:
              summary: Policy train does not hold everywhere. See /v1/policies/train.
      - {eval_time: 7m, alertname: QpacerPolicyDegraded}
      - {eval_time: 4m, alertname: QpacerPolicyUnconfirmed}
      - eval_time: 5m
        alertname: QpacerPolicyUnconfirmed
        exp_alerts:
          - exp_labels: {severity: warning, policy: slow}
            exp_annotations:
              summary: Connected hosts have not confirmed policy slow.

  - name: a budget may be over for a moment after it is lowered
    interval: 1m
    input_series:
      - {series: 'qpacer_budget_overcommit_bytes_per_second{policy="small"}', values: 500000x10}
      - {series: 'qpacer_budget_overcommit_bytes_per_second{policy="lowered"}', values: 0x4 9000 0x4}
    alert_rule_test:
      - eval_time: 5m
        alertname: QpacerBudgetOvercommitted
        exp_alerts:
          - exp_labels: {severity: warning, policy: small}
            exp_annotations:
              summary: The limits of budget small may add up to more than it.

  - name: unlimited traffic alerts although it comes and goes
    interval: 30s
    input_series:
      - {series: 'qpacer_findings{code="unlimited_traffic",severity="critical"}', values: 1 0 1 0 0 1 0 1 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: QpacerUnlimitedTraffic}
      - eval_time: 3m
        alertname: QpacerUnlimitedTraffic
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A job that a policy cannot limit sends more than it allows. See /v1/findings?code=unlimited_traffic.
      - {eval_time: 7m, alertname: QpacerUnlimitedTraffic}

  - name: findings alert by their severity
    interval: 1m
    input_series:
      - {series: 'qpacer_findings{code="over_limit",severity="critical"}', values: 2x20}
      - {series: 'qpacer_findings{code="host_disconnected",severity="critical"}', values: 0x20}
      - {series: 'qpacer_findings{code="slots_low",severity="warning"}', values: 1x20}
    alert_rule_test:
      - eval_time: 2m
        alertname: QpacerCriticalFinding
        exp_alerts:
          - exp_labels: {severity: critical, code: over_limit}
            exp_annotations:
              summary: A limit does not hold, or may not. See /v1/findings?code=over_limit.
      - {eval_time: 14m, alertname: QpacerFinding}
      - eval_time: 15m
        alertname: QpacerFinding
        exp_alerts:
          - exp_labels: {severity: warning, code: slots_low}
            exp_annotations:
              summary: A device needs a look. See /v1/findings?code=slots_low.
