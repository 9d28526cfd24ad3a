package stream

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qpacer/rdma"
)

// randomDevice returns some QPs, and a table and a roster of them. The roster leaves a few out.
func randomDevice(t *testing.T, random *rand.Rand) (qps []rdma.QP, table *QPTable, roster *Roster) {
	table = &QPTable{Groups: []QPGroup{{Class: rdma.Class{Labels: "tenant=a"}}, {Class: rdma.Class{Labels: "tenant=b"}}}}
	var writer RosterWriter
	members := map[rdma.LabelSet]uint32{}
	for qpn := uint32(2); qpn < 60; qpn += 1 + random.Uint32N(4)/3 {
		group := &table.Groups[random.IntN(5)/4]
		group.QPNs = group.QPNs.Append(qpn)
		qp := rdma.QP{QPN: qpn, Class: group.Class}
		job := random.IntN(4) / 3
		user := random.IntN(5) / 4
		if random.IntN(6) > 0 {
			hidden := rdma.LabelSet(fmt.Sprintf("job=j%d,user=u%d", job, user))
			qp.Owner = rdma.Owner{PID: uint32(1 + job), Comm: fmt.Sprint("app ", user)}
			qp.Peer = &rdma.Peer{QPN: qpn + 1}
			qp.Labels = rdma.LabelSet(fmt.Sprintf("job=j%d,%s,user=u%d", job, group.Labels, user))
			if _, known := members[hidden]; !known {
				members[hidden] = writer.Member(qp.Owner, hidden)
			}
			writer.QP(qpn, members[hidden], qp.Peer)
		}
		qps = append(qps, qp)
	}

	roster, err := DecodeRoster(Encode(writer.Roster()))
	if err != nil {
		t.Fatal(err)
	}
	return qps, table, roster
}

func TestATableAndItsRosterSayAllOfEachQP(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		qps, folded, roster := randomDevice(t, random)
		for _, keys := range [][]string{{"other"}, {"job"}, {"job", "user"}} {
			table := roster.Unfold(roster.Unfold(folded, keys[:1]), keys)
			if (table == folded) != (keys[0] == "other") {
				t.Fatalf("unfolding by %q made a new table: %v", keys, table != folded)
			}
			kinds := map[rdma.LabelSet]bool{}
			count := 0
			for _, want := range qps {
				group := table.Find(want.QPN)
				seen := want.Labels.Only(func(key string) bool { return key == "tenant" || slices.Contains(keys, key) })
				if got := roster.Complete(table.QP(group, want.QPN)); !reflect.DeepEqual(got, want) || group.Labels != seen {
					t.Fatalf("by %q: got %+v in a group of %q, want %+v in one of %q", keys, got, group.Labels, want, seen)
				}
				kinds[seen] = true
			}
			for _, group := range table.Groups {
				count += group.QPNs.Len()
			}
			if count != len(qps) || len(keys) == 2 && (len(table.Groups) != len(kinds) || folded.Load(roster, 0).Groups != len(kinds)) {
				t.Fatalf("by %q: %d QPs in %d groups, with a load of %+v; want %d in %d", keys, count, len(table.Groups), folded.Load(roster, 0), len(qps), len(kinds))
			}
		}
	}
}

func TestRostersThatAreRefused(t *testing.T) {
	one := func(text string) Roster { return Roster{Members: []RosterMember{{End: uint32(len(text))}}, Text: text} }
	runs := func(runs ...RosterRun) Roster { r := one("\n"); r.Runs = runs; return r }
	for want, rosters := range map[string][]Roster{
		"cut short":      {{Members: []RosterMember{{End: 9}}}, {Members: []RosterMember{{End: 2}, {End: 1}}, Text: "a\n"}},
		"not valid":      {one("\x1b[2J\n"), one("app\nb=1,a=1"), one("app\nkey")},
		"order or range": {runs(RosterRun{First: 2}), runs(RosterRun{Count: 1, Member: 1}), runs(RosterRun{Count: 3}, RosterRun{First: 2, Count: 1}), runs(RosterRun{First: maxQPN, Count: 2})},
		"no valid name":  {{Peers: map[uint32]rdma.Peer{2: {Host: "<b>"}}}},
	} {
		for _, roster := range rosters {
			if _, err := DecodeRoster(Encode(roster)); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%+v: got %v, want %q", roster, err, want)
			}
		}
	}
}
