package budget

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"qpacer/rdma"
)

// cluster is a fleet whose hosts each run jobs of three tenants at unlike rates, on eight devices. Each tenant has a budget.
// With racks, each rack has a pool that its tenants share, which connects all the budgets.
func cluster(hosts int, racks bool) *Fleet {
	random := rand.New(rand.NewPCG(1, 0))
	f := &Fleet{Budgets: map[string]*Terms{}, TenantOf: func(string) string { return "" }}
	budgets := []*Terms{{Name: "racks", Rate: 11_000 * gbps, Fleet: true, Per: "rack", ShareBy: "tenant", Shape: 1}}
	for i := range hosts * 3 / 10 {
		rate := rdma.Kbps(1000+i%21*100) * gbps
		budgets = append(budgets, &Terms{Name: fmt.Sprintf("t%05d", i), Rate: rate, Fleet: true, Everywhere: true, Shape: uint64(i + 2)})
	}
	shapes := map[string]uint64{}
	for _, terms := range budgets {
		f.Budgets[terms.Name] = terms
		shapes[terms.Name] = terms.Shape
	}

	for i := range hosts {
		tenants := random.Perm(len(budgets) - 1)[:3]
		slices.Sort(tenants)
		bid := &Bid{Shapes: shapes, Uses: make([]Use, 6)}
		for j, tenant := range tenants {
			name := budgets[1+tenant].Name
			bid.Uses[j] = Use{Pool: Pool{Budget: "racks", Value: fmt.Sprint(i / 20)}, Sharer: name}
			bid.Uses[3+j] = Use{Pool: Pool{Budget: name}}
			uses := []int{j, 3 + j}
			if !racks {
				uses = uses[1:]
			}
			for range 8 {
				claim := Claim{Floor: 8 * rdma.Mbps, Want: between(random, gbps/10, 4*gbps), Ceiling: 3 * gbps}
				bid.Flows = append(bid.Flows, Flow{Claim: claim, QPs: uint32(2 + random.IntN(29)), Uses: uses})
			}
		}
		f.Hosts = append(f.Hosts, Bidder{
			Name: fmt.Sprint("h", i), Presence: Listening, KnowsStandardReserve: true, HoldsAllBudgets: true,
			GrantRecord: &GrantRecord{}, Bid: bid, Budgets: budgets, QPs: 1000, Floor: 8 * rdma.Mbps,
		})
	}

	changed := f.Rebalance()
	for i := range f.Hosts {
		h := &f.Hosts[i]
		h.GrantRecord = cmp.Or(changed[h.Name], h.GrantRecord)
		h.Bid.Serial = h.GrantRecord.Serial
	}
	return f
}

func BenchmarkRebalanceAfterOneHostsChange(b *testing.B) {
	for _, racks := range []bool{false, true} {
		for _, hosts := range []int{100, 1000} {
			b.Run(fmt.Sprintf("hosts=%d/racks=%t", hosts, racks), func(b *testing.B) {
				earlier := cluster(hosts, racks)
				f := *earlier
				f.Earlier = earlier
				f.Hosts = slices.Clone(earlier.Hosts)
				f.Hosts[0].QPs++
				b.ReportAllocs()
				for b.Loop() {
					f.Rebalance()
				}
			})
		}
	}
}
