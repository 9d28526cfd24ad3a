package past_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"qpacer/control"
	"qpacer/control/controltest"
	"qpacer/control/intent"
	"qpacer/control/past"
	"qpacer/internal/history"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/wire"
)

// byHand leaves it to the test to record usage and events.
var byHand = control.Timing{Usage: time.Hour, Events: time.Hour}

// events returns those of some kinds, oldest first.
func events(t *testing.T, r *controltest.Replica, kinds ...wire.EventKind) (found []wire.Event) {
	t.Helper()
	filter := store.EventFilter{Span: history.Span{To: history.At(time.Now().Add(time.Hour))}, Kinds: kinds}
	stored, err := r.History.Events(t.Context(), filter, store.EventPlace{Time: math.MaxInt64}, 100)
	controltest.Check(t, err)
	for _, e := range slices.Backward(stored) {
		found = append(found, e.Event)
	}
	return found
}

func TestEachChangeToAPolicyIsToldInWords(t *testing.T) {
	r := controltest.Start(t, byHand)
	r.Put(controltest.Cap("a", "1Gbps"))
	r.Put(controltest.Cap("a", "2Gbps"))
	_, err := r.Intent.DeletePolicy(t.Context(), controltest.Operator, "a", intent.Condition{})
	controltest.Check(t, err)
	_, err = r.Intent.Rollback(t.Context(), controltest.Operator, "a", intent.Condition{}, wire.Rollback{})
	controltest.Check(t, err)

	told := events(t, r, wire.PolicyCreated, wire.PolicyUpdated, wire.PolicyDeleted, wire.PolicyRolledBack)
	want := []string{"created by alice: 1", "changed by alice: 2", "deleted by alice: it was 2", "restored by alice: 2"}
	if !slices.EqualFunc(told, want, func(e wire.Event, start string) bool { return strings.HasPrefix(e.Detail, start) }) {
		t.Errorf("got %+v, want %q", told, want)
	}
}

func TestAStateIsOneEventHoweverManyReplicasSeeIt(t *testing.T) {
	r := controltest.Start(t, byHand)
	r.Put(controltest.Cap("a", "1Gbps"))
	host := r.Connect("h", streamtest.Greeting("agent"))
	host.Confirm(streamtest.Limited(2, "vision", "a", rdma.Gbps))

	for _, replica := range []*controltest.Replica{r, r.Another(), r} {
		controltest.Check(t, replica.History.RecordEvents(t.Context()))
	}
	states := events(t, r, wire.PolicyStateChanged)
	if len(states) != 1 || states[0].Code != "enforced" || states[0].Detail != "enforced: 1 QP enforced" {
		t.Errorf("the events are %+v", states)
	}
}

// offer hands a replica the totals of a host that has counted for some seconds.
func offer(r *controltest.Replica, seconds int, sent uint64) {
	clock := time.Duration(seconds) * time.Second
	line := stream.Total{Subject: stream.Subject{Tenant: "vision"}, TxBytes: sent, Measured: stream.Stint{Time: clock, Ongoing: true}}
	r.History.Offer("h", &stream.Totals{ID: "count", Clock: clock, Interval: time.Second, Lines: []stream.Total{line}}, time.Now())
}

func recordedBytes(t *testing.T, r *controltest.Replica) (sent uint64) {
	t.Helper()
	controltest.Check(t, r.History.RecordUsage(t.Context()))
	page, _, err := r.History.Usage(t.Context(), past.UsageQuery{SeriesFilter: store.SeriesFilter{By: wire.ByTenant}, Limit: 10})
	controltest.Check(t, err)
	for _, series := range page.Items {
		sent += series.TxBytes
	}
	return sent
}

func TestRunningTotalsAreCountedOnceWhicheverReplicaGetsThem(t *testing.T) {
	r := controltest.Start(t, byHand)
	other := r.Another()
	r.Connect("h", streamtest.Greeting("agent"))

	offer(r, 1, 1000)
	offer(r, 2, 3000)
	if sent := recordedBytes(t, r); sent != 3000 {
		t.Errorf("two totals came to %d bytes", sent)
	}
	offer(other, 1, 1000)
	if sent := recordedBytes(t, other); sent != 3000 {
		t.Errorf("late totals on another replica made it %d bytes", sent)
	}
}

func TestAReplicaWithHistoryOffRecordsNothing(t *testing.T) {
	r := controltest.Start(t, control.Timing{Retention: control.RecordNothing})
	r.Connect("h", streamtest.Greeting("agent"))
	offer(r, 1, 1000)
	if sent := recordedBytes(t, r); sent != 0 {
		t.Errorf("it recorded %d bytes", sent)
	}
}
