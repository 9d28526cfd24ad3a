package history

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"qpacer/internal/stream"
	"qpacer/wire"
)

// tenantsOn is a host with so many tenants of one weight, which are named after it.
func tenantsOn(host string, tenants int, weight float64) HostUses {
	h := HostUses{Host: host}
	for i := range tenants {
		h.Uses = append(h.Uses, Use{Subject: stream.Subject{Tenant: fmt.Sprint(host, "-", i)}, Weight: weight})
	}
	return h
}

// named admits a host's tenants, and counts those that have a series.
func named(d *Directory, h HostUses) (n int) {
	d.Admit([]HostUses{h})
	other := d.File(nil, h.Host, stream.Subject{Tenant: wire.OtherTenants})[0]
	for _, use := range h.Uses {
		if d.File(nil, h.Host, use.Subject)[0] != other {
			n++
		}
	}
	return n
}

// fullOf returns as many series as there is room for, all last used at noon. The first is the lightest, and the next is half as heavy again.
func fullOf(weight float64) (active []Series) {
	for i := range MaxTenants {
		series := Series{ID: SeriesID(1 + i), Host: fmt.Sprint("h", i%4), Weight: weight * min(1+float64(i)/2, 10), Used: noon}
		series.Tenant = fmt.Sprint("old-", i)
		active = append(active, series)
	}
	return active
}

func TestTenantsPastTheLimitAreSummedAsOne(t *testing.T) {
	d := NewDirectory(nil, []string{"cap"}, noon)
	rogue := named(d, tenantsOn("rogue", 5000, 1))
	honest := named(d, tenantsOn("honest", 200, 1))
	if rogue != MaxTenantsPerHost || honest != 200 {
		t.Errorf("a host that invents tenants has %d, and leaves another %d of 200", rogue, honest)
	}

	if rest := named(d, tenantsOn("a", 250, 1)) + named(d, tenantsOn("b", 250, 1)) + named(d, tenantsOn("c", 250, 1)); rest != MaxTenants-450 {
		t.Errorf("%d more got in", rest)
	}
	if ids := d.File(nil, "rogue", stream.Subject{Tenant: "rogue-0", Policy: "invented"}); len(ids) != 0 {
		t.Errorf("a policy that never was has series %v", ids)
	}

	unnamed := stream.Subject{Tenant: "rogue-4000", Policy: "cap"}
	d.Admit([]HostUses{{"rogue", []Use{{Subject: unnamed}}}})
	d.File(nil, "rogue", unnamed)
	if last := d.Added[len(d.Added)-2:]; last[0].Tenant != wire.OtherTenants || last[1].Tenant != AllTenants {
		t.Errorf("its use of a policy goes to %v", last)
	}
}

func TestOnlyAMuchHeavierTenantDisplacesTheLightest(t *testing.T) {
	pair := Series{ID: 5000, Subject: stream.Subject{Tenant: "old-0", Policy: "cap"}, Weight: 1e9, Used: noon}
	for name, c := range map[string]struct {
		host      HostUses
		after     Millis
		displaced []SeriesID
	}{
		"somewhat heavier":          {tenantsOn("new", 1, 1900), 0, nil},
		"much heavier":              {tenantsOn("new", 1, 2100), 0, []SeriesID{1, pair.ID}},
		"lighter, but still there":  {tenantsOn("new", 1, 500), 2 * hour, []SeriesID{1, pair.ID}},
		"from a host that has many": {tenantsOn("h1", 1, 1e6), 0, []SeriesID{2}},
	} {
		d := NewDirectory(append(fullOf(1000), pair), []string{"cap"}, noon+c.after)
		if got := named(d, c.host); !slices.Equal(d.Displaced, c.displaced) || got != min(len(c.displaced), 1) {
			t.Errorf("%s: %d got a name, and %v gave way", name, got, d.Displaced)
		}
	}
}

func TestAHostThatInventsHeavyTenantsDisplacesOnlyItsPart(t *testing.T) {
	d := NewDirectory(fullOf(1000), nil, noon)
	if got := named(d, tenantsOn("rogue", 2000, 1e18)); got != MaxTenantsPerHost || len(d.Displaced) != got {
		t.Errorf("it has %d, and %d gave way", got, len(d.Displaced))
	}
}

// Otherwise one that has run for long would displace one that sends more, and they would take turns.
func TestASteadyTenantWeighsTheSameWithANameAsWithout(t *testing.T) {
	var stored float64
	for range 6 * hour / (10 * second) {
		stored = faded(stored, 10*second) + 10e6
	}
	line := stream.Total{TxBytes: 30 * 86400e6, Measured: stream.Stint{Time: 30 * 24 * time.Hour}}
	if ratio := weightOf(&line) / stored; ratio < 0.99 || ratio > 1.01 {
		t.Errorf("its line weighs %.0f, and its series %.0f", weightOf(&line), stored)
	}
}
