-- A row that names a tenant records a write of that tenant's own, or an expiry, and is dropped once the tenant
-- has written enough since. The rows of operators, and all that are here already, stay for good.
ALTER TABLE audit ADD tenant text COLLATE "C";
ALTER TABLE policy_revisions ADD tenant text COLLATE "C";
CREATE INDEX audit_tenant_idx ON audit (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX policy_revisions_tenant_idx ON policy_revisions (tenant, revision) WHERE tenant IS NOT NULL;
