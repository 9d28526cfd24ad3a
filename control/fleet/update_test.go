package fleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/store/record"
)

// database is the rows of a made-up database, which gives out deltas as the store does.
type database struct {
	*rand.Rand
	version  int64
	policies map[string]record.Policy
	hosts    map[string]record.Host
	devices  map[record.DeviceKey]record.Device
	qps      map[record.DeviceKey]record.Blob
}

func (db *database) pick(words ...string) string { return words[db.IntN(len(words))] }

func (db *database) listPolicies(delta *record.Delta) {
	delta.Policies = []record.Policy{}
	for _, name := range slices.Sorted(maps.Keys(db.policies)) {
		delta.Policies = append(delta.Policies, db.policies[name])
	}
}

// step makes one random change.
func (db *database) step(t *testing.T) (delta record.Delta) {
	db.version++
	name := db.pick("p", "q", "r")
	key := record.DeviceKey{Host: db.pick("a", "b", "c"), Name: db.pick("d", "e")}
	host := db.hosts[key.Host]
	host.Name = key.Host
	host.Connection = db.pick("", "c", "c")
	switch db.IntN(7) {
	case 0, 1:
		p, err := rules.Compile(policy.Spec{Name: name, MatchAll: true, DeviceSelector: db.pick("", "rack=1", "host!=a", "device=d"), Rate: db.pick("1Gbps", "2Gbps")}, db.version)
		if err != nil {
			t.Fatal(err)
		}
		db.policies[name] = record.Policy{Name: name, Revision: db.version, Form: record.EncodePolicy(p.Spec)}
		db.listPolicies(&delta)
		return delta
	case 2:
		delete(db.policies, name)
		db.listPolicies(&delta)
		return delta
	case 3:
		host.Patch = rdma.LabelPatch{"rack": new(db.pick("1", "2"))}
		host.Generation = db.version
	case 4, 5:
		description := *streamtest.Greeting("").Devices[0].Description
		description.Name = key.Name
		db.devices[key] = record.Device{DeviceKey: key, Source: rdma.Source(db.pick("simulated", "simulated", "imported")), Description: description}
		db.qps[key] = record.Blob{DeviceKey: key, Data: stream.Encode(stream.QPTable{Groups: []stream.QPGroup{streamtest.Limited(2, "t", name, rdma.Gbps)}})}
		delta.Devices = []record.Device{db.devices[key]}
		delta.QPs = []record.Blob{db.qps[key]}
	case 6:
		wholeHost := db.IntN(2) == 0
		for other := range db.devices {
			if other == key || wholeHost && other.Host == key.Host {
				delete(db.devices, other)
				delete(db.qps, other)
			}
		}
		db.hosts[key.Host] = host
		if wholeHost {
			delete(db.hosts, key.Host)
		}
		delta.Remaining = slices.AppendSeq([]record.DeviceKey{}, maps.Keys(db.devices))
		for name := range db.hosts {
			delta.Remaining = append(delta.Remaining, record.DeviceKey{Host: name})
		}
		if wholeHost {
			return delta
		}
	}

	db.hosts[key.Host] = host
	delta.Hosts = []record.Host{host}
	return delta
}

func (db *database) whole() record.Delta {
	delta := record.Delta{Hosts: slices.Collect(maps.Values(db.hosts)), Devices: slices.Collect(maps.Values(db.devices)), QPs: slices.Collect(maps.Values(db.qps))}
	db.listPolicies(&delta)
	return delta
}

// describe is all that a snapshot tells hosts and readers.
func describe(s *Snapshot) string {
	var text strings.Builder
	out := json.NewEncoder(&text)
	fmt.Fprintln(&text, s.Size())
	for _, p := range s.Policies {
		_ = out.Encode([]any{p.Name, p.Revision, s.Status(p.Policy), s.Holders(p.Name)})
	}
	for _, h := range s.Hosts {
		fmt.Fprintln(&text, h.Name, h.Labels, h.DesiredDigest, h.Tally)
		for _, d := range h.Devices {
			_ = out.Encode([]any{d.Name, d.Target.Labels, d.Table.Groups[0].Shaper})
		}
	}
	return text.String()
}

// A replica that has run for months and one that has just started must agree, or hosts that move between them are sent their sets again.
func TestFollowingDeltasGivesTheSameAsReadingEverything(t *testing.T) {
	for seed := range uint64(20) {
		db := &database{
			Rand: rand.New(rand.NewPCG(seed, 0)), policies: map[string]record.Policy{}, hosts: map[string]record.Host{},
			devices: map[record.DeviceKey]record.Device{}, qps: map[record.DeviceKey]record.Blob{},
		}
		followed := &Snapshot{}
		for step := range 60 {
			earlier := followed
			was := describe(followed)
			followed = apply(t, followed, db.step(t))
			got := describe(followed)
			want := describe(apply(t, &Snapshot{}, db.whole()))
			if got != want {
				t.Fatalf("seed %d, step %d:\n%s\nwant:\n%s", seed, step, got, want)
			}
			if describe(earlier) != was {
				t.Fatalf("seed %d, step %d changed the snapshot before it", seed, step)
			}
		}
	}
}
