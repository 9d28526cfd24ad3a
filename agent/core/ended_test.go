package core_test

import (
	"fmt"
	"testing"
	"time"

	"qpacer/agent/core"
	"qpacer/internal/history"
	"qpacer/internal/stream"
	"qpacer/wire"
)

// storedTotals is a database's record of one host.
type storedTotals struct {
	marks history.Bookmarks
	uses  []history.Use
}

func (b *storedTotals) record(c *counter, totals *stream.Totals) {
	sent, err := stream.Decode[stream.Totals](stream.Encode(totals))
	c.must(err)
	marks, uses := b.marks.Advance(sent, wallTime(c))
	if marks != nil {
		b.marks = marks
	}
	b.uses = append(b.uses[:len(b.uses):len(b.uses)], uses...)
}

func wallTime(c *counter) history.Millis { return history.For(20_000*24*time.Hour + c.now.Elapsed) }

func (b *storedTotals) bytesOf(subject stream.Subject) (bytes uint64) {
	for _, use := range b.uses {
		if use.Subject == subject {
			bytes += use.Bytes
		}
	}
	return bytes
}

// pass lets so many reports go by.
func (c *counter) pass(reports int, into *storedTotals) {
	for range reports {
		c.send(10 * time.Second)
		into.record(c, c.read())
	}
}

const reportsIn2Hours = 720

func TestARestoreBringsBackJobsThatEndedLongBefore(t *testing.T) {
	c := newCounter(t, "policy cap 800Mbps", "create 1 tenant=early", "create 2 tenant=across")
	var live storedTotals
	c.pass(3, &live)
	c.run("destroy 1")
	c.pass(reportsIn2Hours, &live)
	backup := live
	var began, ended history.Millis
	for range 2 {
		began = wallTime(c)
		c.run("create 3 tenant=twice")
		c.pass(6, &live)
		c.run("destroy 3")
		ended = wallTime(c)
		c.pass(reportsIn2Hours, &live)
	}
	c.run("destroy 2")
	c.pass(reportsIn2Hours, &live)
	c.save()()

	for name, database := range map[string]*storedTotals{"restored": &backup, "never restored": &live} {
		for range 2 {
			c.reporter = core.Reporter{}
			c.pass(2, database)
		}
		for tenant, sent := range c.sent {
			for _, subject := range []stream.Subject{{Tenant: tenant}, {Tenant: tenant, Policy: "cap"}} {
				if got := database.bytesOf(subject); got != sent {
					t.Errorf("%s, %+v has %d of %d bytes", name, subject, got, sent)
				}
			}
		}
		if stray := database.bytesOf(stream.Subject{Tenant: wire.OtherTenants}); stray != 0 {
			t.Errorf("%s, %d bytes are nobody's", name, stray)
		}
	}
	const slack = 20_000
	for _, use := range backup.uses {
		if use.Tenant == "twice" && use.Measured.To > began {
			if use.Measured.From < began-slack || use.Measured.To > ended+slack || !use.Gap {
				t.Errorf("a job that ran from %d to %d came back as %+v", began, ended, use)
			}
		}
	}
}

func TestBytesThatAHostCanNoLongerNameShowAsAGap(t *testing.T) {
	c := newCounter(t)
	var live storedTotals
	c.pass(1, &live)
	restored := live
	const jobs = 300
	for n := range jobs {
		c.run(fmt.Sprintf("create %d tenant=t%d untold", n+1, n))
	}
	c.run("list")
	c.pass(2, &live)
	for n := range jobs {
		c.run(fmt.Sprint("destroy ", n+1))
	}
	c.pass(reportsIn2Hours, &live)

	c.reporter = core.Reporter{}
	c.pass(1, &restored)
	var sent, counted uint64
	for _, use := range live.uses {
		sent += use.Bytes
	}
	for _, use := range restored.uses {
		counted += use.Bytes
		if !use.Gap {
			t.Errorf("%+v is no gap", use)
		}
	}
	if other := restored.bytesOf(stream.Subject{Tenant: wire.OtherTenants}); counted != sent || other == 0 || other > sent/2 {
		t.Errorf("of %d bytes, %d came back, %d of them with no name", sent, counted, other)
	}
}

func TestTenantsThatHaveLeftMakeRoomForOneThatIsThere(t *testing.T) {
	c := newCounter(t)
	var live storedTotals
	const brief = stream.MaxTotals / 2
	for n := range brief {
		c.run(fmt.Sprintf("create %d tenant=t%d untold", n+1, n))
	}
	c.run("list")
	c.pass(1, &live)
	for n := range brief {
		c.run(fmt.Sprint("destroy ", n+1))
	}
	c.run("create 5000 tenant=real")
	c.pass(10, &live)

	named := live.bytesOf(stream.Subject{Tenant: "real"})
	other := live.bytesOf(stream.Subject{Tenant: wire.OtherTenants})
	if named < c.sent["real"]*7/10 || named+other != c.sent["real"] {
		t.Errorf("of its %d bytes, %d have its name and %d none", c.sent["real"], named, other)
	}
}
