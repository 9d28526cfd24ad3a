ALTER TABLE audit DROP tenant;
ALTER TABLE policy_revisions DROP tenant;
