package store

import "github.com/jackc/pgx/v5"

// A host may come with policies that the database has never had, as when the database is the wrong one. The column
// hosts.foreign_policies says what has been decided about that:
//
//	null         nothing yet
//	some names   the host holds these foreign policies, and is sent nothing
//	empty text   the host follows the database, and is never looked at again

// neverHad is an expression that lists, separated by commas, a host's policies of which the database has no revision.
const neverHad = `(
	SELECT coalesce(string_agg(held_name, ','), '') FROM intent, lists, unnest(string_to_array(entries, ',')) held_name
	WHERE hash = held_list AND NOT replacing AND NOT EXISTS (SELECT FROM policy_revisions r WHERE r.name = held_name))`

// queueForeign notes which hosts hold policies that the database has never had. It looks only at hosts that do not
// follow the database yet, so after a restore a host gives up the policies that were written since the backup.
// No host begins to follow a database that has never had a policy.
func queueForeign(batch *pgx.Batch, observations []*Observation) {
	var hosts []string
	for _, o := range observations {
		if o.MayHold != nil {
			hosts = append(hosts, o.Host)
		}
	}
	if len(hosts) > 0 {
		// An answer may have been stored under the same tick, and would hide this change.
		batch.Queue(`
			UPDATE hosts SET tick = (SELECT tick FROM clock), answered = 0, foreign_policies = nullif(`+neverHad+`, (SELECT '' FROM intent WHERE revision = 0))
			WHERE name = ANY ($1) AND foreign_policies IS DISTINCT FROM ''`, hosts)
	}
}

// ReplaceEverywhere lets the database replace whatever any host holds, now or later.
func (tx *Tx) ReplaceEverywhere() { tx.batch.Queue(`UPDATE intent SET replacing = true`) }

// Adopt makes each host follow the database if the database has all of the host's policies, those of this
// write included. With replace, every host follows, whatever it holds.
func (tx *Tx) Adopt(replace bool) {
	tx.lockFleet()
	tx.batch.Queue(`
		UPDATE hosts SET tick = (SELECT tick FROM clock), foreign_policies = CASE WHEN $1 THEN '' ELSE `+neverHad+` END
		WHERE foreign_policies <> '' OR foreign_policies IS NULL AND connection IS NOT NULL AND digest IS NOT NULL`, replace)
}
