package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/e2e/testrig"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// story is the kinds and codes of some events, oldest first.
func (r *replica) story(filter client.EventFilter) (story []string) {
	r.t.Helper()
	events, err := r.Events(r.t.Context(), filter, client.Page{})
	testrig.Check(r.t, err)
	for _, e := range slices.Backward(events.Items) {
		story = append(story, fmt.Sprint(e.Kind, " ", e.Code))
	}
	return story
}

// awaitLook returns once a replica has looked for events after the call, which a new policy's first state shows.
func (r *replica) awaitLook(name string) {
	r.t.Helper()
	r.put(wire.Policy{Spec: policy.Spec{Name: name, DeviceSelector: "host=nowhere", Rate: "1Gbps"}}, 0)
	r.awaitEvent(client.EventFilter{Policy: name, Kind: "policy.state"})
}

func TestAServersRestartIsNoFailureOfItsHosts(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	r := serveHistory(t, db)
	proxy := r.proxy()
	simulate(t, "healthy", proxy.URL())
	doomed := simulate(t, "doomed", r.URL)
	r.awaitHosts(2)
	healthy := limit("a", rdma.Gbps)
	healthy.DeviceSelector = "host=healthy"
	r.enforce(healthy)
	r.awaitEvent(client.EventFilter{Policy: "a", Kind: "policy.state"})

	// The host is kept away until a replica has looked: the one that is back, and then one that was there all along.
	nowhere, err := rig.FreeAddress()
	testrig.Check(t, err)
	restart := func(round string, witness func() *replica) {
		proxy.Retarget(nowhere)
		r.Stop()
		witness().awaitLook("during-" + round)
		proxy.Retarget(r.config.Listen)
	}
	restart("first", func() *replica { testrig.Check(t, r.start()); return r })
	r.awaitHosts(2)
	other := serveHistory(t, db)
	restart("second", func() *replica { return other })
	doomed.stop()
	testrig.Check(t, r.start())
	r.awaitHosts(1)

	// A host that does not come back has failed after all.
	r.awaitEvent(client.EventFilter{Host: "doomed"})
	if story := r.story(client.EventFilter{Host: "healthy"}); len(story) > 0 {
		t.Errorf("the healthy host's events are %q", story)
	}
	if story := r.story(client.EventFilter{Policy: "a"}); !slices.Equal(story, []string{"policy.create ", "policy.state enforced"}) {
		t.Errorf("its policy's events are %q", story)
	}
}

func TestAnExpiryHasItsOwnTimeThoughNoServerRan(t *testing.T) {
	t.Parallel()
	r := serveHistory(t, newDatabase(t))
	brief := limit("a", rdma.Gbps)
	brief.TTL = "2s"
	expiry := *r.put(brief, 0).ExpiresAt
	r.Stop()
	<-time.After(time.Until(expiry) + time.Second)
	testrig.Check(t, r.start())

	expired := r.awaitEvent(client.EventFilter{Kind: string(wire.PolicyExpired)})[0]
	if expired.Time.Sub(expiry).Abs() > time.Millisecond {
		t.Errorf("it expired at %s, and its event has %s", expiry, expired.Time)
	}
	around := client.Period{From: expiry.Add(-time.Millisecond), To: expiry.Add(time.Millisecond)}
	if story := r.story(client.EventFilter{Period: around, Kind: string(wire.PolicyExpired)}); len(story) != 1 {
		t.Errorf("the events at that time are %q", story)
	}
	if story := r.story(client.EventFilter{Period: client.Period{From: around.To}, Kind: string(wire.PolicyExpired)}); len(story) != 0 {
		t.Errorf("the later events are %q", story)
	}
	gone, err := r.DeletedPolicies(t.Context(), "", client.Page{})
	testrig.Check(t, err)
	if gone.Items[0].Deleted.Time.Sub(expiry).Abs() > time.Millisecond {
		t.Errorf("it is listed as gone since %s", gone.Items[0].Deleted.Time)
	}
}

func TestTheLastEventOfAPolicyThatHasFlappedIsItsState(t *testing.T) {
	t.Parallel()
	r := serveHistory(t, newDatabase(t))
	h := simulate(t, "h", r.URL)
	r.awaitHosts(1)
	r.enforce(limit("a", rdma.Gbps))
	lastIs := func(filter client.EventFilter, want string) {
		t.Helper()
		await.Until(t, func() error {
			if story := r.story(filter); len(story) == 0 || story[len(story)-1] != want {
				return fmt.Errorf("the events are %q, and should end with %q", story, want)
			}
			return nil
		})
	}
	for range 5 {
		testrig.Check(t, h.Inject(t.Context(), "h", bnxt, "partition"))
		lastIs(client.EventFilter{Policy: "a"}, "policy.state degraded")
		lastIs(client.EventFilter{Host: "h"}, "finding.raised host_disconnected")
		testrig.Check(t, h.ClearFaults(t.Context(), "h", bnxt))
		lastIs(client.EventFilter{Policy: "a"}, "policy.state enforced")
		lastIs(client.EventFilter{Host: "h"}, "finding.cleared host_disconnected")
	}
	if story := r.story(client.EventFilter{Host: "h"}); len(story) >= 10 {
		t.Errorf("every flap has its events: %q", story)
	}
}
