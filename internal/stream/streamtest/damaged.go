package streamtest

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"

	"qpacer/internal/budget"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// AnyShape is the shape that Damaged gives each budget. A server reads a bid's flows only if it is replaced by the true one.
const AnyShape = 1

// Damaged returns a first report with a QP of each tenant, in which a few values, in any part, have been
// replaced by odd ones. Many such reports are still valid. Each tenant's name is also that of its policy.
func Damaged(random *rand.Rand, tenants ...string) *stream.Report {
	table := stream.QPTable{Peers: map[uint32]rdma.Peer{2: {Host: "peer", Device: Device, QPN: 2}}}
	traffic := stream.NewTraffic(len(tenants))
	var writer stream.RosterWriter
	for i, tenant := range tenants {
		qpn := uint32(2 + i)
		table.Groups = append(table.Groups, Limited(qpn, tenant, tenant, rdma.Gbps))
		traffic = traffic.Append(qpn, rdma.Gbps, rdma.Mbps)
		writer.QP(qpn, writer.Member(rdma.Owner{PID: qpn, Comm: "app"}, rdma.Labels{"job": tenant}.Set()), nil)
	}
	counters := rdma.Counters{Ports: []rdma.PortCounters{{Port: 1, Role: rdma.Uplink, Counters: map[string]uint64{"tx_bytes": 1}}}}
	report := Greeting("damaged")
	report.Held = new(slices.Sorted(slices.Values(tenants)))
	report.Devices[0].Sample = &stream.Sample{Traffic: traffic}
	report.Bid = budget.Bid{Serial: 1, Shapes: map[string]uint64{}}
	for i, name := range *report.Held {
		bid := &report.Bid
		pool := budget.Pool{Budget: name}
		bid.Shapes[name] = AnyShape
		bid.Uses = append(bid.Uses, budget.Use{Pool: pool, QPs: 1, Held: rdma.Gbps, Sent: rdma.Gbps})
		bid.Granted = append(bid.Granted, budget.Grant{Pool: pool, Kbps: rdma.Gbps})
		bid.Flows = append(bid.Flows, budget.Flow{Claim: budget.Claim{Floor: 8 * rdma.Mbps, Want: rdma.Gbps, Ceiling: 100 * rdma.Gbps}, QPs: 1, Uses: []int{i}})
	}

	d := damager{random, slices.Concat(oddTexts, tenants)}
	d.hit(&table, random.IntN(4))
	d.hit(&report.Bid, random.IntN(3))
	d.hit(&counters, random.IntN(4)/3)
	roster := writer.Roster()
	reading := counters.Pack("")
	device := &report.Devices[0]
	d.hit(roster, random.IntN(4)/3)
	device.QPs = stream.Encode(table)
	device.Roster = stream.Encode(roster)
	device.Sample.Names = &reading.Names
	device.Sample.Counters = reading.Values
	d.hit(report, random.IntN(4))
	return report
}

var (
	oddTexts = []string{
		"", "tenant", "tenant=", "=", ",", "a=b,", "a=b=c", "tenant=a,tenant=b", "z=1,a=1", "type=RC", "\x00", "\xff", "<b>\x1b[2J", strings.Repeat("x", 100),
		string(policy.Enforced), string(policy.Overridden), string(policy.Pending), string(policy.DeviceError), string(policy.NotShaping),
		string(rdma.Mlx5), string(rdma.Observed), string(rdma.Declared), string(rdma.RawPacket), string(rdma.Reset),
	}
	oddNumbers = []uint64{0, 1, 2, 3, 8000, 1 << 19, 1<<24 - 1, 1 << 24, math.MaxUint32, uint64(rdma.MaxRate), math.MaxInt64, math.MaxUint64}
)

// damager finds values by reflection, so that it reaches the fields that are added later too.
type damager struct {
	random *rand.Rand
	texts  []string
}

// hit replaces so many values, picked at random from all that root points to.
func (d damager) hit(root any, times int) {
	for range times {
		values := settable(reflect.ValueOf(root).Elem())
		d.replace(values[d.random.IntN(len(values))])
	}
}

// settable lists all that a value holds, at any depth. Bytes count as one value.
func settable(value reflect.Value) (all []reflect.Value) {
	var parts []reflect.Value
	switch kind := value.Kind(); {
	case kind == reflect.Pointer && !value.IsNil():
		parts = append(parts, value.Elem())
	case kind == reflect.Struct:
		for _, field := range value.Fields() {
			parts = append(parts, field)
		}
	case kind == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8:
		for _, item := range value.Seq2() {
			parts = append(parts, item)
		}
	}

	for _, part := range parts {
		if part.CanSet() {
			all = append(append(all, part), settable(part)...)
		}
	}
	return all
}

func (d damager) replace(value reflect.Value) {
	number := oddNumbers[d.random.IntN(len(oddNumbers))]
	fresh := func(t reflect.Type) reflect.Value {
		made := reflect.New(t).Elem()
		d.replace(made)
		return made
	}

	switch kind := value.Kind(); {
	case kind == reflect.String:
		value.SetString(d.texts[d.random.IntN(len(d.texts))])
	case kind == reflect.Bool:
		value.SetBool(!value.Bool())
	case value.CanUint():
		value.SetUint(number)
	case value.CanInt():
		value.SetInt(int64(number))
	case !value.IsZero() && d.random.IntN(3) == 0:
		value.SetZero()
	case kind == reflect.Pointer:
		value.Set(fresh(value.Type().Elem()).Addr())
	case kind == reflect.Slice && value.Len() > 0 && d.random.IntN(2) == 0:
		// Some items are dropped, and others repeated.
		kept := value.Slice3(0, d.random.IntN(value.Len()), value.Len())
		repeated := value.Slice(0, d.random.IntN(value.Len()+1))
		value.Set(reflect.AppendSlice(kept, repeated))
	case kind == reflect.Slice:
		value.Set(reflect.Append(value, fresh(value.Type().Elem())))
	case kind == reflect.Map:
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(fresh(value.Type().Key()), fresh(value.Type().Elem()))
	case kind == reflect.Struct:
		for _, field := range value.Fields() {
			if field.CanSet() && d.random.IntN(2) == 0 {
				d.replace(field)
			}
		}
	}
}
