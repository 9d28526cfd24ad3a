package store

import (
	"maps"
	"slices"
	"strings"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// Audit records a change. before and after are nil where there was nothing, or is nothing.
func Audit[T any](tx *Tx, action, resource string, before, after *T) {
	tenant := tx.trimmedWith(strings.TrimPrefix(resource, "policies/"))
	tx.batch.Queue(`
		INSERT INTO audit (time, actor, action, resource, before, after, tenant)
		VALUES ($1, $2, $3, $4, nullif($5::jsonb, 'null'), nullif($6::jsonb, 'null'), nullif($7, ''))`,
		tx.Now, tx.Actor, action, resource, jsonOf(before), jsonOf(after), tenant)
}

// trimmedWith returns the tenant for which TrimTenant may drop this write's records of a policy, or "" if they stay for good.
func (tx *Tx) trimmedWith(name string) string {
	if !tx.Trimmable {
		return ""
	}
	return policy.TenantOf(name)
}

// PutPolicy stores a policy, and keeps the revision for rollback.
func (tx *Tx) PutPolicy(p *rules.Policy) {
	tx.wrotePolicies = true
	tx.batch.Queue(`
		WITH kept AS (INSERT INTO policy_revisions VALUES ($1, $2, $3, $5, $6, nullif($7, '')))
		INSERT INTO policies (name, revision, spec, version) VALUES ($1, $2, $3, $4)
		ON CONFLICT (name) DO UPDATE SET revision = $2, spec = $3, version = $4`,
		p.Name, p.Revision, record.EncodePolicy(p.Spec), tx.Version, tx.Now, tx.Actor, tx.trimmedWith(p.Name))
}

// DeletePolicy removes a policy, but not its revisions.
func (tx *Tx) DeletePolicy(name string) {
	tx.wrotePolicies = true
	tx.batch.Queue(`DELETE FROM policies WHERE name = $1`, name)
}

// SetGrantRecords stores some hosts' grants and charges.
func (tx *Tx) SetGrantRecords(grantRecords map[string]*budget.GrantRecord) {
	if len(grantRecords) == 0 {
		return
	}
	hosts := slices.Sorted(maps.Keys(grantRecords))
	encoded := column(hosts, func(host string) []byte { return jsonOf(grantRecords[host]) })
	tx.batch.Queue(`
		INSERT INTO passbooks SELECT p.*, $3::bigint FROM unnest($1::text[], $2::jsonb[]) p
		ON CONFLICT (host) DO UPDATE SET passbook = excluded.passbook, version = excluded.version`,
		hosts, encoded, tx.Version)
}

// SetMaintenance stores whether a host is in maintenance.
func (tx *Tx) SetMaintenance(host string, maintenance bool) {
	tx.lockFleet()
	tx.batch.Queue(`UPDATE hosts SET maintenance = $2, tick = (SELECT tick FROM clock) WHERE name = $1`, host, maintenance)
}

// Touch gives hosts a new generation, and so a digest that they have never acknowledged. Without it,
// undoing a change could make an old acknowledgement look current while the change is still on its way.
func (tx *Tx) Touch(hosts ...string) {
	if len(hosts) > 0 {
		tx.lockFleet()
		tx.batch.Queue(`UPDATE hosts SET generation = $2, tick = (SELECT tick FROM clock) WHERE name = ANY ($1)`, hosts, tx.Version)
	}
}

// SetLabels stores the operator's labels of a host or device.
func (tx *Tx) SetLabels(key record.DeviceKey, patch rdma.LabelPatch) {
	tx.Touch(key.Host)
	tx.batch.Queue(`UPDATE hosts SET relabelled = generation WHERE name = $1`, key.Host)
	if key.Name == "" {
		tx.batch.Queue(`UPDATE hosts SET labels = $2 WHERE name = $1`, key.Host, jsonOf(patch))
		return
	}
	tx.batch.Queue(`UPDATE devices SET labels = $3, tick = (SELECT tick FROM clock) WHERE host = $1 AND name = $2`, key.Host, key.Name, jsonOf(patch))
}

// Declare stores devices that have no agent, with their QPs and counters, and creates their host if need be.
func (tx *Tx) Declare(parts *Observation) {
	tx.lockFleet()
	tx.batch.Queue(`
		INSERT INTO hosts (name, tick) SELECT $1, tick FROM clock ON CONFLICT (name) DO UPDATE SET tick = excluded.tick`, parts.Host)
	queueDevices(&tx.batch, parts)
}

// Delete removes a device, or a host with its devices.
func (tx *Tx) Delete(key record.DeviceKey) {
	tx.Touch(key.Host)
	tx.batch.Queue(`UPDATE clock SET purged = tick`)
	if key.Name == "" {
		tx.batch.Queue(`DELETE FROM hosts WHERE name = $1`, key.Host)
		return
	}
	tx.batch.Queue(`DELETE FROM devices WHERE host = $1 AND name = $2`, key.Host, key.Name)
}

// PutToken stores a new token.
func (tx *Tx) PutToken(token record.Token) {
	tx.batch.Queue(`UPDATE intent SET tokens = $1`, tx.Version)
	tx.batch.Queue(`INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6)`, token.Name, token.SHA256, string(token.Role), token.Hosts, token.CreatedAt, token.Tenant)
}

// DeleteToken revokes a token.
func (tx *Tx) DeleteToken(name string) {
	tx.batch.Queue(`UPDATE intent SET tokens = $1`, tx.Version)
	tx.batch.Queue(`DELETE FROM tokens WHERE name = $1`, name)
}
