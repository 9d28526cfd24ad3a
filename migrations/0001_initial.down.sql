DROP TABLE device_traffic, device_counters, device_qps, devices, hosts, incarnation, clock,
    audit, tokens, policy_revisions, policies, intent;
