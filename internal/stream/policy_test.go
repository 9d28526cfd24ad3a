package stream_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
)

// serverOnly are the fields that change nothing on a host.
var serverOnly = []string{"Description", "Owner", "MatchAll", "AllowPartial"}

func TestEveryFieldOfAPolicyReachesTheHost(t *testing.T) {
	covered := map[string]bool{}
	for _, spec := range streamtest.EveryField {
		sent := must(rules.Compile(spec, 7))
		got := must(stream.DecodePush(stream.Encode(stream.Push{Policies: []stream.Policy{stream.PolicyOf(sent)}}))).Policies[0].Compile()
		if got.Revision != 7 || got.Level != sent.Level {
			t.Errorf("%s arrives at revision %d and level %d", spec.Name, got.Revision, got.Level)
		}
		for field, value := range reflect.ValueOf(sent.Spec).Fields() {
			covered[field.Name] = covered[field.Name] || !value.IsZero()
			arrived := reflect.ValueOf(got.Spec).FieldByName(field.Name)
			if !slices.Contains(serverOnly, field.Name) && !reflect.DeepEqual(value.Interface(), arrived.Interface()) {
				t.Errorf("%s is lost on the way: add it to stream.Policy", field.Name)
			}
		}
	}

	for name, set := range covered {
		if !set {
			t.Errorf("set %s in streamtest.EveryField", name)
		}
	}
}

func TestAPolicyThatIsNotUnderstoodIsUnsupportedAndChangesNothing(t *testing.T) {
	device := &rules.Target{Source: rdma.Simulated, Device: &rdma.Device{Capabilities: rdma.Capabilities{
		RateLimit: &rdma.RateLimit{Supported: true, MinKbps: 1, MaxKbps: rdma.Tbps, QPTypes: []rdma.QPType{rdma.RC}},
	}}}
	for what, later := range map[string]map[int]any{
		"a new field":                   {99: "x"},
		"a higher level":                {3: rules.CurrentLevel + 1},
		"a new scope":                   {10: "rack"},
		"new selector syntax":           {6: "tenant ~ a*"},
		"an exemption with a new field": {7: 0, 99: "x"},
	} {
		fields := map[int]any{1: "later", 2: 1, 3: 1, 4: 10, 7: 1000, 10: "qp"}
		for key, value := range later {
			fields[key] = value
		}
		push := must(stream.DecodePush(stream.Encode(map[int]any{3: []any{fields}})))
		saved := must(stream.Decode[stream.Push](stream.Encode(push)))
		for _, p := range []stream.Policy{push.Policies[0], saved.Policies[0]} {
			budget := must(rules.Compile(policy.Spec{Name: "budget", MatchAll: true, Rate: "1Gbps", Scope: policy.ScopeDevice}, 1))
			resolution := rules.NewResolver([]*rules.Policy{p.Compile(), budget}).For(device).Resolve(rdma.Class{Type: rdma.RC})
			shaper, _ := resolution.Report(rules.Result{Outcome: policy.Outcome{Status: policy.Enforced}, Allotment: resolution.Idle()})
			if shaper.Policy != "later" || shaper.Status != policy.Unsupported || shaper.Reason != policy.AgentOutdated || shaper.Budget != "budget" {
				t.Errorf("%s: got %+v", what, shaper)
			}
		}
	}
}

func TestAPushWithAnUnknownFieldIsRefused(t *testing.T) {
	if _, err := stream.DecodePush(stream.Encode(map[int]any{1: "digest", 99: true})); err == nil {
		t.Error("it was read")
	}
}

func TestAClockFollowsStepsButNotDelays(t *testing.T) {
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	at := uptime.Instant{Boot: "a", Elapsed: time.Hour}
	for step, want := range map[time.Duration]time.Duration{time.Hour: time.Hour, -time.Hour: -time.Hour, -time.Second / 2: 0} {
		if got := (stream.Clock{Told: noon, At: at}).Set(noon.Add(step), at).Now(at).Sub(noon); got != want {
			t.Errorf("told of a step of %s, it moves by %s", step, got)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
