package pacer

import (
	"testing"
	"time"

	"qpacer/rdma"
)

func TestAudit(t *testing.T) {
	const million = 1_000_000 // bytes a second, at the limit
	// A step is what one second brings, after which the limit becomes kbps unless that is 0.
	type step struct {
		bytes, packets, sequenced int64
		kbps                      uint32
	}
	repeat := func(n int, s step) (steps []step) {
		for range n {
			steps = append(steps, s)
		}
		return steps
	}
	for name, c := range map[string]struct {
		steps    []step
		bypassed bool
	}{
		"at its limit":                        {repeat(1000, step{million, 250, 250, 0}), false},
		"one message that takes many seconds": {append(append([]step{{20 * million, 5000, 5000, 0}}, repeat(19, step{})...), step{20 * million, 5000, 5000, 0}), false},
		"a device that lags":                  {[]step{{million, 250, 0, 0}, {0, 0, 100, 0}, {0, 0, 150, 0}}, false},
		"a device that never counts":          {repeat(100, step{million, 1 << 20, 0, 0}), false},
		"a refused post":                      {[]step{{0, 1000, 0, 0}, {0, -1000, 0, 0}}, false},
		"a limit that is lowered":             {[]step{{0, 0, 0, 8_000_000}, {1000 * million, 0, 0, 8000}, {million, 0, 0, 0}, {million, 0, 0, 0}}, false},
		"packets that were not counted":       {[]step{{million, 250, 250, 0}, {million, 250, 300, 0}}, true},
		"those, and then a pause":             {append([]step{{0, 0, 300, 0}}, repeat(20, step{})...), true},
		"those, long ago":                     {append([]step{{0, 0, 300, 0}}, repeat(40, step{})...), false},
		"a tenth too much":                    {repeat(30, step{1.1 * million, 0, 0, 0}), true},
		"a count that falls":                  {[]step{{million, 0, 0, 0}, {-million, 0, 0, 0}}, true},
	} {
		var a audit
		var now counts
		a.setLimit(rdma.Limit{RateKbps: 8000})
		bypassed := a.read(now)
		for _, s := range c.steps {
			now = counts{now.at + time.Second, now.bytes + uint64(s.bytes), now.packets + uint64(s.packets), now.sequenced + uint64(s.sequenced)}
			if s.kbps != 0 {
				a.setLimit(rdma.Limit{RateKbps: s.kbps})
			}
			bypassed = a.read(now)
		}
		if bypassed != c.bypassed {
			t.Errorf("%s: bypassed is %t", name, bypassed)
		}
	}
}
