package core

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
)

// pushedHost is a host with two devices that take every limit. Jobs 1 and 2 run on the first, and job 3 on the second.
type pushedHost struct {
	*Host
	now uptime.Instant
	// today is the database's time, and policies and labels are what it holds.
	today    time.Time
	policies map[string]stream.Policy
	labels   stream.Overrides
	pushes   int
	// told has the names that reporter has said the host holds.
	reporter Reporter
	told     []string
	// saved is the intent as of savedRevision.
	saved         []byte
	savedRevision uint64
}

func newPushedHost() *pushedHost {
	h := &pushedHost{
		Host:     New(Config{Host: "h", Agent: "a", Source: rdma.Simulated, ReportInterval: 10 * time.Second}),
		now:      uptime.Instant{Boot: "1", Elapsed: time.Second},
		today:    time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC),
		policies: map[string]stream.Policy{},
	}
	h.takeStock()
	return h
}

func (h *pushedHost) takeStock() {
	pacing := rdma.Capabilities{RateLimit: &rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: rdma.Tbps, QPTypes: []rdma.QPType{rdma.RC}}}
	h.Discovered(h.now, []rdma.Device{{Name: "d", Driver: "other", Capabilities: pacing}, {Name: "e", Driver: "other", Capabilities: pacing}})
	for device, labels := range map[string][]rdma.LabelSet{"d": {"job=1,tenant=x", "job=1,tenant=x", "job=2,team=a"}, "e": {"job=3"}} {
		var qps []QP
		for i, labels := range labels {
			qps = append(qps, QP{QP: rdma.QP{QPN: uint32(i + 1), Class: rdma.Class{Type: rdma.RC, Labels: labels}, State: rdma.RTS}})
		}
		h.BeginListing(device)
		h.Listed(device, qps)
	}
}

// save keeps the intent as an agent would: only if its revision has changed.
func (h *pushedHost) save() {
	if revision, _ := h.Revisions(); revision != h.savedRevision {
		h.saved = h.SaveIntent(h.now)
		h.savedRevision = revision
	}
}

// restart replaces the agent with one that has only what was saved.
func (h *pushedHost) restart() {
	h.Host = New(h.config)
	if err := h.RestoreIntent(h.now, h.saved); err != nil {
		panic(err)
	}
	h.savedRevision = 0
	h.takeStock()
	h.reconnect()
}

func (h *pushedHost) reconnect() {
	h.reporter = Reporter{}
	h.told = nil
}

// push sends some changes, or with whole the set that results from them.
func (h *pushedHost) push(changed []stream.Policy, removed []string, whole bool) {
	for _, p := range changed {
		h.policies[p.Name] = p
	}
	for _, name := range removed {
		delete(h.policies, name)
	}
	h.pushes++
	push := &stream.Push{Digest: fmt.Sprint("set-", h.pushes), Policies: changed, Removed: removed, Labels: h.labels, Now: h.today}
	if whole {
		push.Whole = true
		push.Policies = h.wholeSet()
		push.Removed = nil
	}
	h.deliver(push)
}

func (h *pushedHost) deliver(push *stream.Push) {
	if err := h.Pushed(h.now, streamtest.Raw(push)); err != nil {
		panic(err)
	}
}

func (h *pushedHost) wholeSet() (set []stream.Policy) {
	for _, name := range slices.Sorted(maps.Keys(h.policies)) {
		set = append(set, h.policies[name])
	}
	return set
}

// settle answers commands until there are no more.
func (h *pushedHost) settle() {
	for work := h.Decide(h.now); len(work.Batches) > 0; work = h.Decide(h.now) {
		for _, batch := range work.Batches {
			for i := range batch.Commands {
				batch.Commands[i].Answer.Made = true
			}
			h.Answered(h.now, batch)
		}
	}
}

// checkReport follows the next report's changes to the names, and compares the result with the set.
func (h *pushedHost) checkReport() error {
	if report := h.reporter.Next(h.Host); report != nil && report.Changes != nil {
		for name := range strings.SplitSeq(report.Changes.Policies.Removed, ",") {
			if name != "" && !slices.Contains(h.told, name) {
				return fmt.Errorf("it removes %s from %v", name, h.told)
			}
			h.told = slices.DeleteFunc(h.told, func(told string) bool { return told == name })
		}
		if added := report.Changes.Policies.Added; added != "" {
			h.told = append(h.told, strings.Split(added, ",")...)
		}
	}
	slices.Sort(h.told)
	if want := slices.Sorted(maps.Keys(h.policies)); !slices.Equal(h.told, want) {
		return fmt.Errorf("it has told of %v, want %v", h.told, want)
	}
	return nil
}

// check compares the host with what its whole set gives when it is worked out afresh.
func (h *pushedHost) check() error {
	var live []*rules.Policy
	var budgets []*budget.Terms
	for _, p := range h.wholeSet() {
		compiled := p.Compile()
		if compiled.Expired(h.today) {
			continue
		}
		live = append(live, compiled)
		if compiled.Terms != nil {
			budgets = append(budgets, compiled.Terms)
		}
	}

	in := &h.intent
	sameTerms := func(a, b *budget.Terms) bool { return reflect.DeepEqual(a, b) }
	switch {
	case !slices.EqualFunc(in.budgets, budgets, sameTerms):
		return fmt.Errorf("it has budgets %v, want %v", in.budgets, budgets)
	case (in.acknowledged() != "") != (len(live) == len(h.policies)):
		return fmt.Errorf("it acknowledges %q with %d of %d policies live", in.acknowledged(), len(live), len(h.policies))
	}

	resolver := rules.NewResolver(live)
	for _, d := range h.devices {
		target := h.labels.Target("h", h.labels.Host.Over(nil), rdma.Simulated, d.description)
		for _, q := range d.qps {
			got := q.resolution.Whole()
			want := resolver.For(&target).Resolve(q.identity.Class)
			verdicts := func(r *rules.Resolution) []rules.Verdict { return slices.Concat(r.Caps, r.TenantCaps, r.Budgets) }
			if *got.Class() != *want.Class() || !reflect.DeepEqual(verdicts(got), verdicts(want)) {
				return fmt.Errorf("%+v resolves to %+v, want %+v", q.identity.Class, got, want)
			}
			inItsBudgets := (q.shaper() != nil) == (len(q.resolution.Drawn) > 0)
			if !q.holds(q.goal().Limit) || !inItsBudgets {
				return fmt.Errorf("%+v has %+v, and should have %+v", q.identity.Class, q.Setting, q.goal())
			}
		}
	}
	return nil
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomName(random *rand.Rand) string {
	return fmt.Sprint(pick(random, "p", "p", "p", "x:p"), random.IntN(6))
}

func randomPolicy(random *rand.Rand, today time.Time) stream.Policy {
	return stream.Policy{
		Name: randomName(random), Revision: random.Int64N(100), Level: 1, Kbps: pick(random, rdma.Gbps, 2*rdma.Gbps),
		Scope:          pick(random, policy.ScopeQP, policy.ScopeQP, policy.ScopeDevice),
		DeviceSelector: pick(random, "", "", "", "device=d", "rack=r1"),
		QPSelector:     pick(random, "job=1", "job=3", "job=7", "job=8", "job=9", "team=a", "tenant=x", "tenant=y"),
		ExpiresAt:      pick(random, nil, nil, nil, new(today.Add(5*time.Second)), new(today.Add(-5*time.Second))),
	}
}

func TestChangesEndWhereTheWholeSetWould(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		h := newPushedHost()
		h.push(nil, nil, true)
		for step := range 50 {
			h.save()
			switch random.IntN(16) {
			case 0:
				h.now.Elapsed += 4 * time.Second
				h.today = h.today.Add(4 * time.Second)
			case 1:
				h.today = h.today.Add(pick(random, -6*time.Second, 6*time.Second))
				h.deliver(&stream.Push{Now: h.today})
			case 2:
				h.labels = stream.Overrides{Host: rdma.LabelPatch{"rack": new(pick(random, "r1", "r2"))}}
				h.push(nil, nil, false)
			case 3:
				h.reconnect()
			case 4:
				h.restart()
			default:
				changed := []stream.Policy{randomPolicy(random, h.today), randomPolicy(random, h.today)}
				removed := []string{randomName(random)}
				h.push(changed[:random.IntN(3)], removed[:random.IntN(2)], random.IntN(5) == 0)
			}
			h.settle()
			err := h.check()
			if err == nil && random.IntN(3) == 0 {
				err = h.checkReport()
			}
			if err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
		}
	}
}

func TestAPushWithAPolicyThatCannotBeReadChangesNothing(t *testing.T) {
	sound := stream.Policy{Name: "p", Level: 1, Kbps: rdma.Gbps, Scope: policy.ScopeQP}
	h := newPushedHost()
	h.push([]stream.Policy{sound}, nil, true)
	before := h.SaveIntent(h.now)

	sound.Name = "q"
	push := streamtest.Raw(&stream.Push{Digest: "damaged", Whole: true, Policies: []stream.Policy{sound}})
	push.Policies = append(push.Policies, stream.Encode("no policy"))
	err := h.Pushed(h.now, push)
	if err == nil || !slices.Equal(h.SaveIntent(h.now), before) {
		t.Errorf("the host holds %d policies under %q after the error %v", len(h.intent.policies), h.intent.digest, err)
	}
}

func TestAPushCostsOnlyTheDevicesThatItMatches(t *testing.T) {
	capOn := func(job string, rate rdma.Kbps) []stream.Policy {
		return []stream.Policy{{Name: "job-" + job, Level: 1, QPSelector: "job=" + job, Kbps: rate, Scope: policy.ScopeQP}}
	}
	h := newPushedHost()
	h.push(append(capOn("1", rdma.Gbps), stream.Policy{Name: "all", Level: 1, Kbps: rdma.Tbps, Scope: policy.ScopeDevice}), nil, true)
	for _, c := range []struct {
		what    string
		changed []stream.Policy
		removed []string
		whole   bool
		touches []string
	}{
		{what: "another job's new cap", changed: capOn("7", rdma.Gbps)},
		{what: "a change to it", changed: capOn("7", rdma.Mbps)},
		{what: "a whole set with one more", changed: capOn("8", rdma.Gbps), whole: true},
		{what: "its removal", removed: []string{"job-7"}},
		{what: "a cap on one device's job", changed: capOn("3", rdma.Gbps), touches: []string{"e"}},
	} {
		h.settle()
		h.push(c.changed, c.removed, c.whole)
		var touched []string
		for _, d := range h.devices {
			if d.due != 0 {
				touched = append(touched, d.description.Name)
			}
		}
		if !slices.Equal(touched, c.touches) || h.reshare != (len(c.touches) > 0) {
			t.Errorf("%s gives work to %v, and has budgets shared again: %v", c.what, touched, h.reshare)
		}
	}
}
