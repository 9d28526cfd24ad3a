package rules

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"qpacer/policy"
	"qpacer/rdma"
)

// editor makes random edits to a set of policies.
type editor struct {
	*testing.T
	*rand.Rand
	policies map[string]*Policy
}

func (e *editor) word(words ...string) string { return words[e.IntN(len(words))] }

func (e *editor) edit() Edit {
	name := e.word("", "", "", "x:") + fmt.Sprint("p", e.IntN(12))
	old := e.policies[name]
	if e.IntN(3) == 0 {
		delete(e.policies, name)
		return Edit{Old: old}
	}
	spec := policy.Spec{
		Name: name, MatchAll: true, Rate: e.word("1Gbps", "2Gbps"), Scope: policy.Scope(e.word("qp", "qp", "fleet")),
		DeviceSelector: e.word("", "", "", "rack=r1", "rack=r2", "!spare"),
		QPSelector:     e.word("job=1", "job=2", "job=8", "job=9", "job in (3,9)", "job=9,team=a", "tenant=y", "job>8"),
	}
	p, err := Compile(spec, e.Int64N(100))
	if err != nil {
		e.Fatal(err)
	}
	e.policies[name] = p
	return Edit{Old: old, New: p}
}

// answer is all that a resolver says of a class on a device.
type answer struct {
	policies, budgets         []*Policy
	hasTenants                bool
	class                     rdma.Class
	caps, tenantCaps, drawsOn []Verdict
}

func answerOf(d *DeviceResolver, r *Resolution) answer {
	sorted := func(policies []*Policy) []*Policy { return slices.SortedFunc(slices.Values(policies), ByPrecedence) }
	return answer{
		policies: sorted(d.Policies()), budgets: sorted(d.budgets), hasTenants: d.HasTenants(),
		class: r.class, caps: r.Caps, tenantCaps: r.TenantCaps, drawsOn: r.Budgets,
	}
}

func TestAnEditedResolverAnswersAsANewOne(t *testing.T) {
	// question is a class on a device, with the answer that a caller keeps until Apply says that it is outdated.
	type question struct {
		device     *Target
		class      rdma.Class
		resolver   *DeviceResolver
		resolution *Resolution
	}
	elsewhere := bnxt()
	elsewhere.Labels = rdma.Labels{"rack": "r2"}
	var questions []*question
	for _, device := range []*Target{bnxt(), elsewhere} {
		for _, labels := range []rdma.LabelSet{"", "job=1", "job=1,tenant=x", "job=3,team=a,tenant=x"} {
			for _, qpType := range []rdma.QPType{rdma.RC, rdma.UD, rdma.UC} {
				questions = append(questions, &question{device: device, class: rdma.Class{Type: qpType, Labels: labels}})
			}
		}
	}

	kept := 0
	for seed := range uint64(20) {
		e := &editor{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), policies: map[string]*Policy{}}
		edited := NewResolver(nil)
		for step := range 50 {
			var edits []Edit
			for range 1 + e.IntN(3) {
				edits = append(edits, e.edit())
			}
			outdated := edited.Apply(edits)
			if !outdated {
				kept++
			}
			fresh := NewResolver(slices.Collect(maps.Values(e.policies)))
			for _, q := range questions {
				if outdated || step == 0 {
					q.resolver = edited.For(q.device)
					q.resolution = q.resolver.Resolve(q.class)
				}
				got := answerOf(q.resolver, q.resolution)
				want := answerOf(fresh.For(q.device), fresh.For(q.device).Resolve(q.class))
				if !reflect.DeepEqual(got, want) {
					t.Fatalf("seed %d, step %d, %+v: got %+v, want %+v", seed, step, q.class, got, want)
				}
			}
		}
	}
	if kept < 100 {
		t.Errorf("only %d of 1,000 changes left the answers alone", kept)
	}
}

func TestAnEditOutdatesAnAnswerThatThereWasNoRoomToRemember(t *testing.T) {
	capOn := func(job string) *Policy {
		p, err := Compile(policy.Spec{Name: job, QPSelector: "job=" + job, Rate: "1Gbps"}, 1)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	r := NewResolver([]*Policy{capOn("other")})
	for job := range maxRemembered + 1 {
		r.For(bnxt()).Resolve(rdma.Class{Type: rdma.RC, Labels: rdma.LabelSet(fmt.Sprint("job=", job))})
	}
	if !r.Apply([]Edit{{New: capOn("0")}}) {
		t.Error("the first job's answer is said to hold")
	}
}
