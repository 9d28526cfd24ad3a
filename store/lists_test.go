package store

import (
	"slices"
	"testing"

	"github.com/golang-migrate/migrate/v4"
	"github.com/jackc/pgx/v5"

	"qpacer/internal/stream"
)

func mayHold(names ...string) Observation {
	return Observation{Lease: Lease{"h", "c"}, MayHold: &NewList{stream.ListOf(names...)}}
}

func storedLists(t *testing.T, s *Store) []string {
	t.Helper()
	lists, err := read(t.Context(), s, "read lists", pgx.RowTo[string], `SELECT entries FROM lists ORDER BY entries`)
	check(t, err)
	return lists
}

func TestAListStaysForAsLongAsAHostHasIt(t *testing.T) {
	s := migrated(t)
	claim(t, s, "c", "a", 1)
	observe(t, s, mayHold("p"))
	report := mayHold("p", "q")
	report.Ack = &Ack{Shapes: &NewList{stream.ListOf("q 1")}}
	observe(t, s, report)

	check(t, s.DropUnusedLists(t.Context()))
	if lists := storedLists(t, s); !slices.Equal(lists, []string{"p,q", "q 1"}) {
		t.Errorf("the lists are %q", lists)
	}
	if h := theHost(t, s); h.MayHold.String() != "p,q" || h.Shapes.String() != "q 1" || h.Unreadable != "" {
		t.Errorf("the host is %+v", h)
	}

	observe(t, s, mayHold())
	if h := theHost(t, s); h.MayHold != nil || h.Shapes == nil || h.Unreadable != "" {
		t.Errorf("with no policy, the host is %+v", h)
	}
}

func TestAHostWhoseListIsMissingIsUnreadable(t *testing.T) {
	s := migrated(t)
	claim(t, s, "c", "a", 1)
	observe(t, s, mayHold("p"))
	exec(t, s, `DELETE FROM lists`)
	if theHost(t, s).Unreadable == "" {
		t.Error("it passes for a host that holds nothing")
	}
}

func TestHeldPoliciesOutlastTheirMoveToLists(t *testing.T) {
	s := migrated(t)
	claim(t, s, "c", "a", 1)
	check(t, s.migrate(t.Context(), func(m *migrate.Migrate) error { return m.Migrate(15) }))
	exec(t, s, `UPDATE hosts SET held = 'a:b,p'`)
	check(t, s.Migrate(t.Context()))
	if h := theHost(t, s); h.MayHold != stream.ListOf("a:b", "p") {
		t.Errorf("the host is %+v", h)
	}

	// The migration's hash is the one that a server makes.
	observe(t, s, mayHold("a:b", "p"))
	if lists := storedLists(t, s); len(lists) != 1 {
		t.Errorf("the lists are %q", lists)
	}
}
