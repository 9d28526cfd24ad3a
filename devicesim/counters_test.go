package devicesim_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"qpacer/devicesim"
	"qpacer/rdma"
)

// thousandWrites is 1,000 one-packet WRITEs a second, of 1,074 bytes each.
var thousandWrites = offer("write", "8Mbps", 1000)

func TestBnxtPortsCountACKsAndQPsDoNot(t *testing.T) {
	r := newRig(t)
	writer := r.qp(r.device(devicesim.BnxtP7), rdma.RC, thousandWrites)
	target := r.qp(r.device(devicesim.BnxtP5), rdma.RC, nil)
	r.connect(writer, target)
	r.now += time.Second
	wantCounters(t, portCounters(writer.Device, 1), map[string]uint64{
		"tx_bytes": 1_074_000, "tx_pkts": 1000, "rx_bytes": 62_000, "tx_write_req": 1000, "port_xmit_data": 268_500, "packet_seq_err": 0,
	})
	wantCounters(t, portCounters(target.Device, 1), map[string]uint64{"rx_bytes": 1_074_000, "rx_write_requests": 1000, "tx_bytes": 62_000})
	if got := target.view().TxBytes; got != 0 {
		t.Errorf("the target's QP sent %d bytes", got)
	}
}

func TestDatagramsToAQPThatCannotReceiveAreDropped(t *testing.T) {
	r := newRig(t)
	sender := r.qp(r.device(devicesim.BnxtP7), rdma.UD, offer("send", "8Mbps", 1000))
	deaf := r.qpIn(rdma.Init, r.device(devicesim.BnxtP7), ofType(rdma.UD), nil)
	r.connect(sender, deaf)
	r.now += time.Second
	wantCounters(t, portCounters(deaf.Device, 1), map[string]uint64{"rx_roce_discards": 1000, "rx_pkts": 0})
}

func TestAWrongStatsLengthFreezesOnlyTheBlock(t *testing.T) {
	for length, model := range map[int]string{160: devicesim.BnxtP7, 168: devicesim.BnxtP5, 176: devicesim.BnxtP7} {
		r := newRig(t)
		d := r.device(model, func(c *devicesim.Card) { c.StatsBlockBytes = length })
		q := r.qp(d, rdma.RC, thousandWrites)
		r.now += time.Second
		r.must(d.Inject(devicesim.StatsLengthMismatch))
		r.now += time.Second
		wantCounters(t, portCounters(d, 1), map[string]uint64{"tx_pkts": 1000, "rx_pkts": 1000, "tx_roce_only_pkts": 2000})
		if got := q.view().TxBytes; got != 2*1_074_000 {
			t.Errorf("%d bytes: the QP sent %d", length, got)
		}
		d.ClearFaults()
		wantCounters(t, portCounters(d, 1), map[string]uint64{"tx_pkts": 2000})
	}
}

func TestMlx5QCountersWrapAt32Bits(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.Mlx5CX6Dx)
	r.connect(r.qp(r.device(devicesim.BnxtP7), rdma.RC, thousandWrites), r.qp(d, rdma.RC, nil))
	r.must(d.SetCounter(1, "rx_write_requests", 1<<32-1))
	r.must(d.SetCounter(1, "np_cnp_sent", 1<<40))
	if err := d.SetCounter(1, "out_of_buffer", 1<<32); err == nil {
		t.Error("a 32-bit counter took 2^32")
	}
	r.now += time.Second
	wantCounters(t, portCounters(d, 1), map[string]uint64{"rx_write_requests": 999, "np_cnp_sent": 1 << 40})

	d.ResetFirmware()
	r.now += 5_000_000 * time.Second
	wantCounters(t, portCounters(d, 1), map[string]uint64{"rx_write_requests": 5_000_000_000 - 1<<32, "port_rcv_packets": 5_000_000_000})
}

func TestMlx5CountersFollowCapabilities(t *testing.T) {
	r := newRig(t)
	counters := portCounters(r.device(devicesim.Mlx5CX5, func(c *devicesim.Card) { c.CounterCapabilities = []string{"out_of_seq_cnt"} }), 1)
	for name, want := range map[string]bool{
		"out_of_buffer": true, "out_of_sequence": true, "packet_seq_err": false, "req_cqe_error": false, "np_cnp_sent": false,
	} {
		if _, present := counters[name]; present != want {
			t.Errorf("%s: present is %t", name, present)
		}
	}
}

func TestRepresentorsCountTheirOwnQPs(t *testing.T) {
	r := newRig(t)
	d := r.device(devicesim.Mlx5CX6Dx, func(c *devicesim.Card) { c.Representors = 2 })
	remote := r.device(devicesim.BnxtP7)
	for _, function := range []int{0, 1, 1, 2, 2, 2} {
		attributes := ofType(rdma.RC)
		attributes.Function = function
		r.connect(r.qp(remote, rdma.RC, thousandWrites), r.qpIn(rdma.RTS, d, attributes, nil))
	}
	r.now += time.Second
	reading := d.Counters()
	wantCounters(t, reading.Device, map[string]uint64{"rx_write_requests": 1000, "np_cnp_sent": 0})
	wantCounters(t, reading.Ports[0].Counters, map[string]uint64{"vport_rx_write_requests": 0, "port_rcv_packets": 6000})
	for i, port := range reading.Ports[1:] {
		wantCounters(t, port.Counters, map[string]uint64{"vport_rx_write_requests": uint64(2+i) * 1000})
		names := slices.Collect(maps.Keys(port.Counters))
		foreign := func(name string) bool { return !strings.HasPrefix(name, "vport_") || strings.Contains(name, "np_cnp") }
		if port.Port != uint32(2+i) || port.Role != rdma.Representor || slices.ContainsFunc(names, foreign) {
			t.Errorf("port %d is a %s with %v", port.Port, port.Role, names)
		}
	}

	old := r.device(devicesim.Mlx5CX6Dx, func(c *devicesim.Card) {
		c.Representors = 2
		c.VportCounters = false
	}).Counters()
	if len(old.Ports) != 3 || len(old.Ports[1].Counters) != 0 || len(old.Device) == 0 {
		t.Errorf("without the capabilities: %+v", old)
	}
}
