package qptable

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

func sending(peer, psn uint32) kernel.Reading {
	return kernel.Reading{State: rdma.RTS, Peer: peer, SendPSN: psn}
}

func moving(t rdma.QPType, peer, from, to uint32) Span {
	return Span{kernel.QP{Type: t, Reading: sending(peer, from)}, kernel.QP{Type: t, Reading: sending(peer, to)}}
}

func TestMatch(t *testing.T) {
	rc := func(peer, from, to uint32) Span { return moving(rdma.RC, peer, from, to) }
	raw := moving(rdma.RawPacket, 0, 0, 0)
	ud := moving(rdma.UD, 0, 0, 0)
	failed := rc(7, 0, 0)
	failed.After.State = rdma.Err
	receiver := rc(7, 0, 0)
	receiver.Before.ReceivePSN = 50
	receiver.After.ReceivePSN = 60
	type readings = []kernel.Reading
	for name, c := range map[string]struct {
		qps     []Span
		handles readings
		want    string
	}{
		"by remote QPN":              {[]Span{rc(7, 0, 0), rc(8, 0, 0)}, readings{sending(8, 0), sending(7, 0)}, "[{[0] [1]} {[1] [0]}]"},
		"by state":                   {[]Span{rc(7, 0, 0)}, readings{{State: rdma.RTR, Peer: 7}, sending(7, 0)}, "[{[0] [1]}]"},
		"by send number":             {[]Span{rc(7, 10, 20), rc(7, 30, 40)}, readings{sending(7, 35), sending(7, 20)}, "[{[0] [1]} {[1] [0]}]"},
		"by receive number":          {[]Span{rc(7, 0, 0), receiver}, readings{{State: rdma.RTS, Peer: 7, ReceivePSN: 55}, sending(7, 0)}, "[{[0] [1]} {[1] [0]}]"},
		"across a wrap":              {[]Span{rc(7, kernel.PSNs-5, 5), rc(7, 9, 9)}, readings{sending(7, 9), sending(7, 2)}, "[{[0] [1]} {[1] [0]}]"},
		"look-alikes":                {[]Span{raw, raw}, readings{sending(0, 0), sending(0, 0)}, "[{[0 1] [0 1]}]"},
		"overlapping numbers":        {[]Span{rc(7, 10, 30), rc(7, 20, 40), rc(7, 50, 50)}, readings{sending(7, 25), sending(7, 35), sending(7, 50)}, "[{[0 1] [0 1]} {[2] [2]}]"},
		"look-alikes of two types":   {[]Span{raw, ud}, readings{sending(0, 0), sending(0, 0)}, "[]"},
		"a stranger that looks same": {[]Span{raw}, readings{sending(0, 0), sending(0, 0)}, "[]"},
		"a stranger that differs":    {[]Span{rc(7, 10, 20)}, readings{sending(7, 99), sending(7, 15)}, "[{[0] [1]}]"},
		"a retransmission, alone":    {[]Span{rc(7, 10, 20)}, readings{sending(7, 8)}, "[{[0] [0]}]"},
		"one that rewinds onto another's numbers": {
			[]Span{rc(7, 30, 40), rc(7, 10, 20)}, readings{sending(7, 15), sending(7, 12)}, "[{[0 1] [0 1]}]",
		},
		"no handle":                   {[]Span{rc(7, 0, 0), rc(8, 0, 0)}, readings{sending(8, 0)}, "[{[1] [0]}]"},
		"a change in between":         {[]Span{failed}, readings{sending(7, 0)}, "[]"},
		"and its look-alike, as well": {[]Span{failed, rc(7, 0, 0)}, readings{sending(7, 0), sending(7, 0)}, "[]"},
	} {
		if got := fmt.Sprint(match(c.qps, c.handles)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// Handle i is QP i's, and the last ones are strangers'. Few peers and numbers make many look alike.
func TestMatchNeverPairsWrongly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	paired := 0
	unpaired := 0
	for range 5000 {
		var qps []Span
		var handles []kernel.Reading
		own := 1 + random.IntN(8)
		strangers := random.IntN(3)
		for i := range own + strangers {
			peer := random.Uint32N(3)
			from := kernel.PSNs - 20 + random.Uint32N(40)
			during := from + random.Uint32N(4)
			handles = append(handles, sending(peer, during%kernel.PSNs))
			if i < own {
				qps = append(qps, moving(rdma.RC, peer, from%kernel.PSNs, (during+random.Uint32N(4))%kernel.PSNs))
			}
		}
		left := own
		for _, p := range match(qps, handles) {
			if !slices.Equal(slices.Sorted(slices.Values(p.qps)), slices.Sorted(slices.Values(p.handles))) {
				t.Fatalf("%v is wrong for %v and %v", p, qps, handles)
			}
			left -= len(p.qps)
		}
		if strangers == 0 && left != 0 {
			t.Fatalf("%d are left out of %v and %v", left, qps, handles)
		}
		paired = paired + own - left
		unpaired = unpaired + left
	}
	if unpaired == 0 || paired < 10*unpaired {
		t.Errorf("%d paired and %d not: want most paired, and some kept apart by strangers", paired, unpaired)
	}
}
