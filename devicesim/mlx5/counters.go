package mlx5

import (
	"maps"
	"slices"
	"strings"

	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

const (
	vportPrefix = "vport_"
	// always stands for no capability, and congestion is the one for the counters of congestion control.
	always     = ""
	congestion = "cc_query_allowed"
)

// qCounters are 32 bits wide, and listed by the firmware capability that they need.
var qCounters = map[string][]string{
	always: strings.Fields(`rx_write_requests rx_read_requests rx_atomic_requests rx_dct_connect out_of_buffer
		roce_adp_retrans roce_adp_retrans_to roce_slow_restart roce_slow_restart_cnps roce_slow_restart_trans`),
	"out_of_seq_cnt": {"out_of_sequence"},
	"retransmission_q_counters": strings.Fields(`duplicate_request rnr_nak_retry_err packet_seq_err
		implied_nak_seq_err local_ack_timeout_err`),
	"enhanced_error_q_counters": strings.Fields(`resp_local_length_error resp_cqe_error req_cqe_error
		req_remote_invalid_request req_remote_access_errors resp_remote_access_errors resp_cqe_flush_error
		req_cqe_flush_error req_transport_retries_exceeded req_rnr_retries_exceeded`),
}

// deviceCounters are 64 bits wide, and no representor has them.
var deviceCounters = map[string][]string{
	congestion:                     {"rp_cnp_ignored", "rp_cnp_handled", "np_ecn_marked_roce_packets", "np_cnp_sent"},
	"rx_icrc_encapsulated_counter": {"rx_icrc_encapsulated"},
}

// CounterCapabilities are the firmware capabilities that add counters.
var CounterCapabilities = []string{
	"out_of_seq_cnt", "retransmission_q_counters", "enhanced_error_q_counters", congestion, "rx_icrc_encapsulated_counter",
}

// IsQCounter reports whether a counter is one of those that wrap at 32 bits.
func IsQCounter(name string) bool {
	for _, names := range qCounters {
		if slices.Contains(names, strings.TrimPrefix(name, vportPrefix)) {
			return true
		}
	}
	return false
}

// counterLayout holds a blank reading of each set of counters. vport is empty if firmware has none.
type counterLayout struct {
	plain, vport  map[string]uint64
	hasCongestion bool
}

// layOut picks the counters that firmware with these capabilities has.
func layOut(capabilities []string, vportCounters bool) counterLayout {
	layout := counterLayout{
		plain: map[string]uint64{}, vport: map[string]uint64{}, hasCongestion: slices.Contains(capabilities, congestion),
	}
	for _, capability := range append([]string{always}, capabilities...) {
		for _, name := range qCounters[capability] {
			layout.plain[name] = 0
			if vportCounters {
				layout.vport[vportPrefix+name] = 0
			}
		}
		for _, name := range deviceCounters[capability] {
			layout.plain[name] = 0
		}
	}
	return layout
}

// Counters implements hw.Driver. The plain names are the port's in legacy mode, and the device's in
// switchdev mode, where the uplink has vport names too but is never queried for them.
func (d *Driver) Counters() rdma.Counters {
	plain := d.plainCounters()
	virtual := d.meter.Functions[1:]
	reading := rdma.Counters{
		Device: map[string]uint64{},
		Ports:  []rdma.PortCounters{{Port: 1, Role: rdma.Uplink, Counters: plain}},
	}
	if len(virtual) > 0 {
		reading.Device = plain
		reading.Ports[0].Counters = maps.Clone(d.counters.vport)
	}
	d.meter.AddPortCounters(reading.Ports[0].Counters)
	for vf := range virtual {
		counters := maps.Clone(d.counters.vport)
		if len(counters) > 0 {
			addRequests(counters, vportPrefix, &virtual[vf].Rx)
		}
		reading.Ports = append(reading.Ports, rdma.PortCounters{Port: uint32(vf) + 2, Role: rdma.Representor, Counters: counters})
	}
	return reading
}

func (d *Driver) plainCounters() map[string]uint64 {
	counters := maps.Clone(d.counters.plain)
	addRequests(counters, "", &d.meter.Functions[0].Rx)
	if d.counters.hasCongestion {
		var sent, handled hw.Count
		for i := range d.meter.Functions {
			sent += d.meter.Functions[i].Tx.CNPs
			handled += d.meter.Functions[i].Rx.CNPs
		}
		counters["np_ecn_marked_roce_packets"] = sent.Whole()
		counters["np_cnp_sent"] = sent.Whole()
		counters["rp_cnp_handled"] = handled.Whole()
	}
	return counters
}

// addRequests sets the counts of incoming requests, which wrap at 32 bits.
func addRequests(counters map[string]uint64, prefix string, rx *hw.Direction) {
	counters[prefix+"rx_write_requests"] = uint64(uint32(rx.Messages[hw.Write].Whole()))
	counters[prefix+"rx_read_requests"] = uint64(uint32(rx.Messages[hw.ReadRequest].Whole()))
}
