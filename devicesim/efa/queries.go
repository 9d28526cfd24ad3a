package efa

import (
	"cmp"
	"strings"

	"qpacer/devicesim/hw"
	"qpacer/rdma"
)

const (
	featureEvents = "AENQ_CONFIG"
	// eventGroups has a bit for each group of asynchronous events that the device can report.
	eventGroups = 0x1f
)

func (f *firmware) getFeature(cmd Command) Completion {
	var attributes map[string]uint64
	switch strings.ToUpper(cmd.Feature) {
	case "DEVICE_ATTR":
		attributes = map[string]uint64{"page_size_cap": pageSizeCap, "max_rdma_size": 1 << 30, "rdma_read": 1, "rdma_write": 1}
	case featureEvents:
		attributes = map[string]uint64{"supported_groups": eventGroups, "enabled_groups": uint64(f.enabledGroups)}
	case "NETWORK_ATTR":
		attributes = map[string]uint64{"mtu": 8928}
	case "QUEUE_ATTR":
		attributes = map[string]uint64{
			"max_qp": uint64(f.qps.limit), "max_cq": uint64(f.cqs.limit), "max_pd": uint64(f.pds.limit),
			"max_ah": uint64(f.ahs.limit), "max_mr": uint64(f.mrs.limit), "max_mr_pages": *f.limits.MaxMRSize >> hostPageShift,
			"max_sq_depth": uint64(*f.limits.MaxQPWR), "max_rq_depth": maxRecvDepth, "max_cq_depth": maxCQDepth,
		}
	default:
		return refuse(IllegalParameter, "feature: use DEVICE_ATTR, AENQ_CONFIG, NETWORK_ATTR or QUEUE_ATTR")
	}
	return Completion{Attributes: attributes}
}

func (f *firmware) setFeature(cmd Command) Completion {
	if !strings.EqualFold(cmd.Feature, featureEvents) {
		return refuse(IllegalParameter, "feature: only %s can be set", featureEvents)
	}
	if cmd.EnabledGroups&^eventGroups != 0 {
		return refuse(IllegalParameter, "enabled_groups: use only the bits of supported_groups, %d", eventGroups)
	}
	f.enabledGroups = cmd.EnabledGroups
	return Completion{}
}

// The groups of counters that GET_STATS reads.
const (
	statsBasic    = "BASIC"
	statsMessages = "MESSAGES"
	statsRead     = "RDMA_READ"
	statsWrite    = "RDMA_WRITE"
	statsNetwork  = "NETWORK"
)

var statsTypes = []string{statsBasic, statsMessages, statsRead, statsWrite, statsNetwork}

func (f *firmware) getStats(cmd Command) Completion {
	totals := &f.meter.Functions[0]
	tx := &totals.Tx
	rx := &totals.Rx
	var stats map[string]uint64
	switch cmp.Or(strings.ToUpper(cmd.StatsType), statsBasic) {
	case statsBasic:
		stats = map[string]uint64{
			"tx_bytes": tx.Bytes.Whole(), "tx_pkts": tx.Packets.Whole(),
			"rx_bytes": rx.Bytes.Whole(), "rx_pkts": rx.Packets.Whole(), "rx_drops": totals.Drops.Whole(),
		}
	case statsMessages:
		stats = map[string]uint64{
			"send_bytes": tx.Payload[hw.Send].Whole(), "send_wrs": tx.Messages[hw.Send].Whole(),
			"recv_bytes": rx.Payload[hw.Send].Whole(), "recv_wrs": rx.Messages[hw.Send].Whole(),
		}
	case statsRead:
		stats = map[string]uint64{
			"rdma_read_wrs": tx.Messages[hw.ReadRequest].Whole(), "rdma_read_bytes": rx.Payload[hw.ReadResponse].Whole(),
			"rdma_read_wr_err": 0, "rdma_read_resp_bytes": tx.Payload[hw.ReadResponse].Whole(),
		}
	case statsWrite:
		stats = map[string]uint64{
			"rdma_write_wrs": tx.Messages[hw.Write].Whole(), "rdma_write_bytes": tx.Payload[hw.Write].Whole(),
			"rdma_write_wr_err": 0, "rdma_write_recv_bytes": rx.Payload[hw.Write].Whole(),
		}
	case statsNetwork:
		stats = map[string]uint64{
			"retrans_bytes": 0, "retrans_pkts": 0, "retrans_timeout_events": 0,
			"unresponsive_remote_events": 0, "impaired_remote_conn_events": 0,
		}
	default:
		return refuse(IllegalParameter, "stats_type: use one of %s", rdma.Join(statsTypes))
	}
	return Completion{Stats: stats}
}
