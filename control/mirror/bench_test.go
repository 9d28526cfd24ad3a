package mirror_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
	"qpacer/store"
	"qpacer/store/record"
)

// observe stores an observation of each of the first so many hosts, in batches, and follows the database after each batch.
func (f *followed) observe(hosts int, fill func(*store.Observation)) {
	for leases := range slices.Chunk(f.leases[:hosts], 125) {
		var batch []*store.Observation
		for _, lease := range leases {
			o := &store.Observation{Lease: lease, Heard: time.Now()}
			fill(o)
			batch = append(batch, o)
		}

		began := time.Now()
		f.store(batch...)
		f.storing += time.Since(began)

		began = time.Now()
		f.snapshot = f.caughtUp(f.snapshot)
		f.reading += time.Since(began)
	}
}

const benchHosts, benchDevices = 1000, 8

func addTables(o *store.Observation, rate rdma.Kbps) {
	var table stream.QPTable
	for job := range uint32(5) {
		table.Groups = append(table.Groups, streamtest.Limited(2+job, fmt.Sprint("tenant-", job), "a-policy-of-the-job", rate))
	}
	encoded := stream.Encode(table)
	for device := range benchDevices {
		o.QPs = append(o.QPs, record.Blob{DeviceKey: record.DeviceKey{Host: o.Host, Name: fmt.Sprint("d", device)}, Data: encoded})
	}
}

// newCluster has hosts that each hold 1,300 policies, and bid in a few budgets.
func newCluster(b *testing.B) *followed {
	f := newFollowed(b, benchHosts)
	var names []string
	var bid budget.Bid
	for i := range 1300 {
		names = append(names, fmt.Sprintf("policy-%04d", i))
	}
	for _, name := range names[:20] {
		bid.Uses = append(bid.Uses, budget.Use{Pool: budget.Pool{Budget: name}, QPs: 100, Held: rdma.Gbps, Sent: rdma.Gbps})
	}
	held := &store.NewList{List: stream.ListOf(names...)}
	greeting := streamtest.Greeting("agent")
	greeting.Hello.Labels = rdma.Labels{"rack": "r1"}

	f.observe(benchHosts, func(o *store.Observation) { o.Hello = greeting.Hello })
	f.observe(benchHosts, func(o *store.Observation) {
		o.MayHold = held
		o.Ack = &store.Ack{Bid: stream.Encode(bid)}
		addTables(o, rdma.Gbps)
		for _, table := range o.QPs {
			o.Devices = append(o.Devices, record.Device{DeviceKey: table.DeviceKey, Source: rdma.Simulated, Description: *greeting.Devices[0].Description})
		}
	})
	return f
}

// BenchmarkFollowing stores hosts' answers to a push, and reads them into a snapshot.
func BenchmarkFollowing(b *testing.B) {
	f := newCluster(b)
	revision := int64(0)
	measure := func(name string, hosts int, withTables bool) {
		b.Run(name, func(b *testing.B) {
			f.t = b
			f.storing = 0
			f.reading = 0
			for b.Loop() {
				revision++
				f.observe(hosts, func(o *store.Observation) {
					confirmation := record.Confirmation{Placement: f.snapshot.Host(o.Host).DesiredDigest, Revision: revision}
					o.Ack = &store.Ack{Digest: fmt.Sprintf("%032x", revision), Confirmation: confirmation}
					if withTables {
						addTables(o, rdma.Gbps+rdma.Kbps(revision))
					}
				})
			}
			b.ReportMetric(f.storing.Seconds()*1000/float64(b.N), "ms-storing")
			b.ReportMetric(f.reading.Seconds()*1000/float64(b.N), "ms-reading")
		})
	}
	measure("all confirm", benchHosts, false)
	measure("all have new tables", benchHosts, true)
	measure("one has new tables", 1, true)
}
