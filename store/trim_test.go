package store

import (
	"fmt"
	"math"
	"testing"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/wire"
)

func TestOnlyATenantsOwnOldestWritesAreTrimmed(t *testing.T) {
	s := migrated(t)
	write := func(name string, byTenant bool) {
		check(t, s.Write(t.Context(), "someone", LockIntent, func(tx *Tx) error {
			p, err := rules.Compile(policy.Spec{Name: name, MatchAll: true, Rate: "1Gbps"}, tx.Revision)
			tx.Trimmable = byTenant
			tx.PutPolicy(p)
			Audit(tx, "policy.update", "policies/"+name, nil, &p.Spec)
			return err
		}))
	}

	write("a:p", false)    // 1, by an operator
	write("a:quiet", true) // 2, which stays its present revision
	write("b:p", true)     // 3
	for range 5 {
		write("a:p", true) // 4 to 8
	}

	expect := func(keep Keep, wantAudit, wantRevisions string) {
		t.Helper()
		check(t, s.TrimTenant(t.Context(), "a", keep))
		records, err := s.AuditRecords(t.Context(), AuditFilter{Span: always}, math.MaxInt64, 100)
		check(t, err)
		var revisions []int64
		for _, name := range []string{"a:p", "a:quiet", "b:p"} {
			page, err := s.Revisions(t.Context(), name, math.MaxInt64, 100)
			check(t, err)
			revisions = append(revisions, column(page.Items, func(r wire.Revision) int64 { return r.Revision })...)
		}
		ids := column(records.Items, func(r wire.AuditRecord) int64 { return r.ID })
		if fmt.Sprint(ids) != wantAudit || fmt.Sprint(revisions) != wantRevisions {
			t.Errorf("%+v leaves the records %v and the revisions %v", keep, ids, revisions)
		}
	}

	expect(Keep{Rows: 6, Bytes: 1 << 20}, "[8 7 6 5 4 3 2 1]", "[8 7 6 5 4 1 2 3]")
	expect(Keep{Rows: 3, Bytes: 1 << 20}, "[8 7 6 3 1]", "[8 7 6 1 2 3]")
	expect(Keep{Rows: 3, Bytes: 1}, "[3 1]", "[8 1 2 3]")
}
