package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"qpacer/internal/history"
	"qpacer/wire"
)

// Events come from four queries. Each gives a StoredEvent's columns, and all take the same arguments:
//
//	$1, $2    the span, in milliseconds
//	$3, $4    the time and id that all results come before
//	$5        the kinds
//	$6 to $8  the host, the policy and the tenant
//	$9        the limit
//	$10, $11  the span again, as timestamps
//	$12       the device
//	$13       history.FlapEvents
const (
	// recordedEvents are those that RecordEvents has stored.
	recordedEvents = `
		SELECT start, id, kind, host, device, policy, code, detail, '', NULL::jsonb, NULL::jsonb FROM events
		WHERE start BETWEEN $1 AND $2 AND (start, id) < ($3, $4) AND kind = ANY ($5) AND $6 IN (host, '') AND $7 IN (policy, '') AND $8 IN (tenant, '')
			AND ($12 = '' OR device IN ($12, ''))
		ORDER BY start DESC, id DESC LIMIT $9`

	// A flapping topic's change for the better is recorded only once it has lasted. Until then it is listed from
	// the topic's memo, so that the last event always says how things stand.
	awaitedEvents = `
		SELECT since, place, kind, host, device, policy, code,
			code || CASE WHEN policy = '' THEN ': cleared' ELSE '' END || '. It has been flapping, so this event is withdrawn unless it lasts 10 minutes.',
			'', NULL::jsonb, NULL::jsonb
		FROM (
			SELECT *, (1::bigint << 61) + row_number() OVER (ORDER BY policy, host, device, finding) place,
				CASE WHEN policy = '' THEN 'finding.cleared' ELSE 'policy.state' END kind, CASE WHEN policy = '' THEN finding ELSE seen END code
			FROM event_memos WHERE seen <> told AND events >= $13) m
		WHERE since BETWEEN $1 AND $2 AND (since, place) < ($3, $4) AND kind = ANY ($5) AND $6 IN (host, '') AND $7 IN (policy, '')
			AND $8 IN (substring(policy from '^([^:]+):'), '') AND ($12 = '' OR device IN ($12, ''))`

	// The other two queries read changes to policies from the audit log, and share these parts. A record's id is moved
	// below zero, as EventPlace says, and substr cuts "policies/" off its resource.
	auditedColumns = `start, place, action, '', '', substr(resource, 10), '', '', actor, before, after`
	auditedPlace   = `id - (1::bigint << 62) place`
	auditedFilter  = `(start, place) < ($3, $4) AND action = ANY ($5) AND $6 = ''
		AND ($7 = '' OR resource = 'policies/' || $7) AND ($8 = '' OR ` + policyTenant + ` = $8)`
)

var (
	// policyWrites are all changes to policies but their expiries.
	policyWrites = `
		SELECT ` + auditedColumns + ` FROM audit, LATERAL (SELECT ` + millis("time") + ` start, ` + auditedPlace + `) derived
		WHERE time >= $10 AND time < $11 AND action <> 'policy.expire' AND ` + auditedFilter + `
		ORDER BY time DESC, id DESC LIMIT $9`

	// Hosts end a policy when it expires, and its audit record is from when a server next looked. A very
	// short life can end before the write that began it is recorded.
	policyExpiries = `
		SELECT ` + auditedColumns + ` FROM audit a, LATERAL (SELECT ` + millis(`least(a.time, greatest(
			substring(a.before ->> 'expires_at' from '^\d{4}-.*')::timestamptz,
			(SELECT time FROM audit WHERE resource = a.resource AND id < a.id ORDER BY id DESC LIMIT 1)))`) + ` start, ` + auditedPlace + `) derived
		WHERE time >= $10 AND action = 'policy.expire' AND start BETWEEN $1 AND $2 AND ` + auditedFilter + `
		ORDER BY 1 DESC, 2 DESC LIMIT $9`
)

// EventFilter picks events. A name that is "" picks all.
type EventFilter struct {
	// Span includes both its ends.
	history.Span
	Kinds        []wire.EventKind
	Host, Policy string
	// Device leaves out the events of the host's other devices.
	Device string
	// Tenant keeps only the events of that tenant's own policies.
	Tenant string
}

// EventPlace orders events: by time, then by ID. Changes to policies have ids below zero, which puts them before their results.
type EventPlace struct {
	Time history.Millis
	ID   int64
}

// StoredEvent is an event with its place. For a change to a policy, the event has no Detail. Before and After
// then have the gist of the audit record, from which the caller words one.
type StoredEvent struct {
	EventPlace
	Event         wire.Event
	Before, After json.RawMessage
}

// policyTenant is the tenant that owns an audit record's policy.
const policyTenant = `substring(resource from '^policies/([^:]+):')`

// gist selects as much of a policy in the audit log as an event tells of, since a whole policy can take 100 kB.
func gist(column string) string {
	shortened := func(key string) string {
		return fmt.Sprintf(`'%s', CASE WHEN length(p ->> '%[1]s') > 200 THEN left(p ->> '%[1]s', 200) || '...' ELSE p ->> '%[1]s' END`, key)
	}
	return fmt.Sprintf(`(SELECT p || jsonb_build_object(%s, %s) FROM (SELECT %s - 'shares' - 'description' p WHERE jsonb_typeof(%[3]s) = 'object' OFFSET 0) cut)`,
		shortened("device_selector"), shortened("qp_selector"), column)
}

// Events returns the events that come before a place, newest first.
func (s *Store) Events(ctx context.Context, f EventFilter, before EventPlace, limit int) ([]StoredEvent, error) {
	f.To = min(f.To, before.Time)
	kinds := column(f.Kinds, func(k wire.EventKind) string { return string(k) })
	return read(ctx, s, "read events", scanEvent, `
		SELECT start, id, kind, host, device, policy, code, detail, actor, `+gist("before")+`, `+gist("after")+` FROM (
			(`+recordedEvents+`) UNION ALL (`+awaitedEvents+`) UNION ALL (`+policyWrites+`) UNION ALL (`+policyExpiries+`) ORDER BY 1 DESC, 2 DESC LIMIT $9
		) page (start, id, kind, host, device, policy, code, detail, actor, before, after) ORDER BY 1 DESC, 2 DESC`,
		f.From, f.To, before.Time, before.ID, kinds, f.Host, f.Policy, f.Tenant, limit,
		f.From.Time(), (f.To + 1).Time(), f.Device, history.FlapEvents)
}

func scanEvent(row pgx.CollectableRow) (stored StoredEvent, err error) {
	e := &stored.Event
	err = row.Scan(&stored.Time, &stored.ID, &e.Kind, &e.Host, &e.Device, &e.Policy, &e.Code, &e.Detail, &e.Actor, &stored.Before, &stored.After)
	e.Time = stored.Time.Time()
	return stored, err
}
