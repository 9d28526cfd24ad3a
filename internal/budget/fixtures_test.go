package budget

import (
	"cmp"
	"strings"

	"qpacer/rdma"
)

// This file makes the budgets and QPs of a fleet in memory.

type labels map[string]string

// spec is a budget's policy.
type spec struct {
	Terms
	selector labels
}

func fleetBudget(name string, rate rdma.Kbps) *spec {
	return &spec{Terms: Terms{Name: name, Rate: rate, Fleet: true}}
}

func deviceBudget(name string, rate rdma.Kbps) *spec {
	return &spec{Terms: Terms{Name: name, Rate: rate}}
}

func (s spec) of(key, value string) *spec { s.selector = labels{key: value}; return &s }
func (s spec) each(key string) *spec      { s.Per = key; return &s }
func (s spec) at(rate rdma.Kbps) *spec    { s.Rate = rate; return &s }
func (s spec) named(name string) *spec    { s.Name = name; return &s }

func (s spec) by(key string, entitlements map[string]Entitlement) *spec {
	s.ShareBy = key
	s.Entitlements = entitlements
	return &s
}

func (s *spec) matches(q *simQP) bool {
	for key, value := range s.selector {
		if q.labels[key] != value {
			return false
		}
	}
	return true
}

func routeOf(specs []*spec, q *simQP) *Route {
	route := &Route{Device: q.labels["device"], TableSlots: q.slots}
	for _, s := range specs {
		if s.matches(q) {
			route.Draws = append(route.Draws, Draw{Terms: &s.Terms, Value: q.labels[s.Per], Sharer: q.labels[s.ShareBy]})
		}
	}
	return route
}

type simQP struct {
	labels         labels
	floor, ceiling rdma.Kbps
	slots          int
	// offered is what its application would send, and limit what its device has, or 0.
	offered, limit rdma.Kbps
	want, judged   rdma.Kbps
	route          *Route
	allotment      Allotment
	fair           rdma.Kbps
}

func (q *simQP) sent() rdma.Kbps { return min(q.offered, cmp.Or(q.limit, q.ceiling)) }

const busy = 400 * rdma.Gbps

// bnxt and mlx5 return a QP with labels given as "key=value,key=value".
func bnxt(text string, offered rdma.Kbps) *simQP {
	q := &simQP{labels: labels{"device": "d"}, floor: 8 * rdma.Mbps, ceiling: 100 * rdma.Gbps, offered: offered}
	for pair := range strings.SplitSeq(text, ",") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			q.labels[key] = value
		}
	}
	return q
}

func mlx5(text string, offered rdma.Kbps) *simQP {
	q := bnxt(text, offered)
	q.floor = 1
	q.slots = 127
	return q
}

var drivers = map[string]func(string, rdma.Kbps) *simQP{"bnxt_re": bnxt, "mlx5": mlx5}
