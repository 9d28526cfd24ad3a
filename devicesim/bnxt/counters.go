package bnxt

import (
	"encoding/binary"
	"maps"
	"strings"
	"sync"

	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

// The lengths of the statistics block that firmware can expect.
const (
	StatsBytesPlain = 160 // firmware without receive aggregation, on either chip
	StatsBytesP5    = 168
	StatsBytesP7    = 176
)

// Where each little-endian u64 lies in the block. All three lengths agree on these.
const (
	offsetRxPackets         = 0
	offsetRxDiscards        = 24
	offsetRxErrors          = 32
	offsetRxBytes           = 40
	offsetTxPackets         = 64
	offsetRecoverableErrors = 80
	offsetTxErrors          = 88
	offsetTxDiscards        = 96
	offsetTxBytes           = 104
)

var blockCounters = map[string]int{
	"rx_pkts": offsetRxPackets, "rx_roce_discards": offsetRxDiscards, "rx_roce_errors": offsetRxErrors,
	"rx_bytes": offsetRxBytes, "tx_pkts": offsetTxPackets, "recoverable_errors": offsetRecoverableErrors,
	"tx_roce_errors": offsetTxErrors, "tx_roce_discards": offsetTxDiscards, "tx_bytes": offsetTxBytes,
}

// quietCounters come from firmware queries and count events that the simulator never causes.
const quietCounters = `local_ack_timeout_err packet_seq_err max_retry_exceeded rnr_nak_retry_err implied_nak_seq_err
	unrecoverable_err bad_resp_err local_qp_op_err local_protection_err mem_mgmt_op_err req_remote_invalid_request
	req_remote_access_errors remote_op_err duplicate_request res_exceed_max resp_local_length_error res_exceeds_wqe
	res_opcode_err res_rx_invalid_rkey res_rx_domain_err res_rx_no_perm res_rx_range_err res_tx_invalid_rkey
	res_tx_domain_err res_tx_no_perm res_tx_range_err res_irrq_oflow res_unsup_opcode res_unaligned_atomic
	res_rem_inv_err res_mem_err res_srq_err res_cmp_err res_invalid_dup_rkey res_wqe_format_err res_cq_load_err
	res_srq_load_err res_tx_pci_err res_rx_pci_err req_cqe_error resp_cqe_error resp_remote_access_errors
	out_of_sequence tx_atomic_req rx_atomic_requests out_of_buffer`

// blankReading is cloned for each reading, which is far cheaper than filling a new map.
var blankReading = func() map[string]uint64 {
	counters := map[string]uint64{}
	for name := range strings.FieldsSeq(quietCounters) {
		counters[name] = 0
	}
	for name := range blockCounters {
		counters[name] = 0
	}
	return counters
}()

// statsBlock is host memory that firmware fills, but only if the driver announced the length it expects.
type statsBlock struct {
	memory    []byte
	announced int
}

func newStatsBlock(length int) statsBlock {
	return statsBlock{memory: make([]byte, length), announced: length}
}

// refresh is firmware's write to the block.
func (b *statsBlock) refresh(totals *hw.Totals) {
	if b.announced != len(b.memory) {
		return
	}
	put := func(offset int, count hw.Count) { binary.LittleEndian.PutUint64(b.memory[offset:], count.Whole()) }
	put(offsetRxPackets, totals.Rx.Packets)
	put(offsetRxDiscards, totals.Drops)
	put(offsetRxBytes, totals.Rx.Bytes)
	put(offsetTxPackets, totals.Tx.Packets)
	put(offsetTxBytes, totals.Tx.Bytes)
}

// MisstateStatsLength makes the driver announce a wrong length for the statistics block, or the
// right one again. The wrong length is a P7's, or on a P7 a P5's.
func (d *Driver) MisstateStatsLength(wrong bool) {
	d.stats.refresh(&d.meter.Functions[0])
	expected := len(d.stats.memory)
	switch {
	case !wrong:
		d.stats.announced = expected
	case expected == StatsBytesP7:
		d.stats.announced = StatsBytesP5
	default:
		d.stats.announced = StatsBytesP7
	}
}

// Counters implements hw.Driver. Firmware refreshes the block for every reading, not once a second.
func (d *Driver) Counters() rdma.Counters { return d.countInto(maps.Clone(blankReading)) }

// spareReadings keeps the maps that Reading fills. Without it BenchmarkReading, in package devicesim, takes three
// times as long.
var spareReadings = sync.Pool{New: func() any { return maps.Clone(blankReading) }}

// Reading is Counters, packed. It leaves no map behind, which would be most of a large fleet's garbage.
func (d *Driver) Reading(like rdma.CounterNames) rdma.Reading {
	counters := spareReadings.Get().(map[string]uint64)
	defer spareReadings.Put(counters)
	return d.countInto(counters).Pack(like)
}

// countInto overwrites every counter that can change in a clone of blankReading.
func (d *Driver) countInto(counters map[string]uint64) rdma.Counters {
	totals := &d.meter.Functions[0]
	d.stats.refresh(totals)
	for name, offset := range blockCounters {
		counters[name] = binary.LittleEndian.Uint64(d.stats.memory[offset:])
	}
	addExtendedCounters(counters, &totals.Tx, &totals.Rx)
	d.meter.AddPortCounters(counters)
	return rdma.Counters{
		Device: map[string]uint64{},
		Ports:  []rdma.PortCounters{{Port: 1, Role: rdma.Uplink, Counters: counters}},
	}
}

func addExtendedCounters(counters map[string]uint64, tx, rx *hw.Direction) {
	counters["tx_send_req"] = tx.Messages[hw.Send].Whole()
	counters["tx_write_req"] = tx.Messages[hw.Write].Whole()
	counters["tx_read_req"] = tx.Messages[hw.ReadRequest].Whole()
	counters["tx_read_resp"] = tx.Messages[hw.ReadResponse].Whole()
	counters["tx_roce_only_pkts"] = tx.Packets.Whole()
	counters["tx_roce_only_bytes"] = tx.Bytes.Whole()
	counters["rx_send_req"] = rx.Messages[hw.Send].Whole()
	counters["rx_write_requests"] = rx.Messages[hw.Write].Whole()
	counters["rx_read_requests"] = rx.Messages[hw.ReadRequest].Whole()
	counters["rx_read_resp"] = rx.Messages[hw.ReadResponse].Whole()
	counters["rx_roce_only_pkts"] = rx.Packets.Whole()
	counters["rx_roce_only_bytes"] = rx.Bytes.Whole()
	counters["rx_roce_good_pkts"] = rx.Packets.Whole()
	counters["rx_roce_good_bytes"] = rx.Bytes.Whole()
	counters["np_ecn_marked_roce_packets"] = tx.CNPs.Whole()
	counters["np_cnp_pkts"] = tx.CNPs.Whole()
	counters["rp_cnp_handled"] = rx.CNPs.Whole()
}
