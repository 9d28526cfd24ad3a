package core_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// counter is a scenario whose QPs send all that they may, up to 8 Gbps, which is 1 GB a second.
type counter struct {
	*scenario
	reporter core.Reporter
	ended    []core.Ended
	// sent is the device's own count for each tenant.
	sent map[string]uint64
}

func newCounter(t *testing.T, script ...string) *counter {
	c := &counter{scenario: &scenario{T: t}, sent: map[string]uint64{}}
	c.run("device mlx5")
	c.run(script...)
	c.read()
	return c
}

func (c *counter) run(script ...string) {
	for _, line := range script {
		words := strings.Fields(line)
		if words[0] == "destroy" {
			q := c.device.qps[number(words[1])]
			c.ended = append(c.ended, core.Ended{Key: q.key(), Tx: q.bytes.Tx})
		}
		c.do(words[0], parseArguments(words[1:]))
		c.settle()
	}
}

func (c *counter) send(d time.Duration) {
	c.now.Elapsed += d
	for _, q := range c.device.qps {
		rate := 8 * rdma.Gbps
		if q.limit.RateKbps != 0 {
			rate = min(rate, q.limit.Rate())
		}
		tenant, _ := q.Labels.Lookup(rdma.KeyTenant)
		bytes := rate.BytesPerSecond() * uint64(d.Milliseconds()) / 1000
		q.bytes.Tx = q.bytes.Tx + bytes
		c.sent[tenant] = c.sent[tenant] + bytes
	}
}

// read ends a report interval, and returns the totals that are sent.
func (c *counter) read() *stream.Totals {
	c.reporter.Next(c.host)
	read := core.Reading{Moment: core.Moment{Before: c.now.Elapsed, After: c.now.Elapsed}, Ended: c.ended}
	for _, q := range c.device.sorted() {
		read.Counts = append(read.Counts, q.bytes)
	}
	c.ended = nil
	c.host.Measured(c.now, "d", read, stream.Sample{})
	c.settle()
	totals := c.reporter.Next(c.host).Totals
	c.must(totals.Check())
	return totals
}

func (c *counter) save() (restart func()) {
	intent := c.host.SaveIntent(c.now)
	holdings := c.host.SaveHoldings(c.now)
	totals := c.host.SaveTotals(c.now)
	return func() {
		c.host = core.New(c.config)
		c.reporter = core.Reporter{}
		c.must(c.host.RestoreIntent(c.now, intent))
		c.must(c.host.RestoreHoldings(c.now, holdings))
		c.must(c.host.RestoreTotals(c.now, totals))
		c.run("list")
	}
}

func (c *counter) want(lines ...string) {
	c.Helper()
	var got []string
	for _, l := range c.read().Lines {
		got = append(got, fmt.Sprintf("%s/%s %s in %s, held %s of %s at %s", l.Tenant, l.Policy, rdma.SpellBytes(l.TxBytes), l.Measured.Time, l.Held.Time, l.Capped.Time, l.LimitKbps))
	}
	if strings.Join(got, "\n") != strings.Join(lines, "\n") {
		c.Errorf("the totals are:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
}

func TestAPolicyHasOnlyTheBytesOfItsOwnTime(t *testing.T) {
	c := newCounter(t, "create 1-2 tenant=a")
	c.send(3 * time.Second)
	c.run("policy cap 800Mbps", "policy all 1Tbps scope=device")
	c.send(5 * time.Second)
	c.run("delete cap", "delete all")
	c.send(2 * time.Second)
	c.want("a/ 11GB in 10s, held 5s of 5s at 1.6Gbps", "a/all 1GB in 5s, held 0s of 5s at 1.6Gbps", "a/cap 1GB in 5s, held 5s of 5s at 1.6Gbps")
}

func TestAQPThatLivesBetweenTwoReadingsCounts(t *testing.T) {
	c := newCounter(t, "policy cap 800Mbps")
	c.send(2 * time.Second)
	c.run("create 1 tenant=a")
	c.send(3 * time.Second)
	c.run("destroy 1", "create 1 tenant=b")
	c.send(5 * time.Second)
	c.want("a/ 300MB in 3s, held 3s of 3s at 800Mbps", "a/cap 300MB in 3s, held 3s of 3s at 800Mbps",
		"b/ 500MB in 5s, held 5s of 5s at 800Mbps", "b/cap 500MB in 5s, held 5s of 5s at 800Mbps")
}

func TestAnAgentWithNoTotalsCountsNothingTwice(t *testing.T) {
	c := newCounter(t, "create 1 tenant=a", "policy cap 800Mbps")
	c.send(10 * time.Second)
	c.read()
	c.run("restart")
	c.read()
	c.send(10 * time.Second)
	c.want("a/ 1GB in 10s, held 10s of 10s at 800Mbps", "a/cap 1GB in 10s, held 10s of 10s at 800Mbps")
}

// The pacer's count outlasts an agent, and the estimate that stands in until the pacer is back does not.
func TestEstimatesAndTrueCountsOfOneQPDoNotOverlap(t *testing.T) {
	c := newCounter(t)
	c.run("create 1 tenant=a")
	count := func(gigabytes uint64, estimated bool) stream.Total {
		c.now.Elapsed += 10 * time.Second
		c.device.qps[1].bytes = rdma.QPBytes{QPN: 1, Tx: gigabytes * 1e9, Estimated: estimated}
		return c.read().Lines[0]
	}
	count(10, false)
	c.save()()
	count(0, true)
	count(9, true)
	if got := count(40, false); got.TxBytes != 40e9 || got.EstimatedBytes != 9e9 {
		t.Errorf("%+v", got)
	}
	c.ended = []core.Ended{{Key: c.device.qps[1].key(), Tx: 41e9}}
	if got := count(30, true); got.TxBytes != 41e9 {
		t.Errorf("once the pacer has let go of it: %+v", got)
	}
}

func TestTotalsEqualTheDevicesCountsWhateverHappens(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := newCounter(t)
		restart := c.save()
		for range 150 {
			qpn := 1 + random.Uint32N(5)
			switch c.send(time.Duration(random.IntN(2000)) * time.Millisecond); random.IntN(8) {
			case 0, 1, 2:
				if c.device.qps[qpn] == nil {
					c.run(fmt.Sprintf("create %d tenant=t%d", qpn, random.IntN(3)))
				} else {
					c.run(fmt.Sprint("destroy ", qpn))
				}
				restart = c.save() // an agent that dies before it has saved a QP can only count it if it lives on
			case 3:
				c.run(fmt.Sprintf("policy p%d %dGbps tenant=t%d", random.IntN(2), 1+random.IntN(9), random.IntN(3)))
			case 4:
				restart()
			case 5:
				c.run("list")
			default:
				c.read()
				restart = c.save()
			}
		}
		for _, l := range c.read().Lines {
			if l.Policy == "" {
				c.sent[l.Tenant] -= l.TxBytes
			}
		}
		for tenant, missing := range c.sent {
			if missing != 0 {
				t.Fatalf("seed %d: the totals of %s lack %d bytes", seed, tenant, int64(missing))
			}
		}
	}
}

func TestAHostWithEndlessTenantsKeepsItsBytesInBoundedTotals(t *testing.T) {
	c := newCounter(t)
	for n := range stream.MaxTotals {
		c.run(fmt.Sprintf("create %d tenant=t%d untold", n+1, n))
	}
	c.run("list")
	c.send(time.Second)
	totals := c.read()
	sum := uint64(0)
	for _, l := range totals.Lines {
		sum += l.TxBytes
	}
	if len(totals.Lines) != stream.MaxTotals/2+1 || sum != stream.MaxTotals*1e9 {
		t.Errorf("%d lines have %d bytes", len(totals.Lines), sum)
	}
}
