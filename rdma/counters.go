package rdma

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// PortRole tells a physical port from a virtual function's representor.
type PortRole string

// The roles.
const (
	Uplink      PortRole = "uplink"
	Representor PortRole = "representor"
)

// Counters are a device's counters under its driver's own names and in its units. One that could
// not be read is absent.
type Counters struct {
	Device map[string]uint64 `json:"device" swaggertype:"object,number"`
	Ports  []PortCounters    `json:"ports"`
}

// PortCounters are the counters of one port.
type PortCounters struct {
	Port     uint32            `json:"port" example:"1"`
	Role     PortRole          `json:"role"`
	Counters map[string]uint64 `json:"counters" swaggertype:"object,number"`
	// XmitBytes and RcvBytes are port_xmit_data and port_rcv_data in bytes. Raw readings leave them out.
	XmitBytes *uint64 `json:"xmit_bytes,omitempty" swaggertype:"number"`
	RcvBytes  *uint64 `json:"rcv_bytes,omitempty" swaggertype:"number"`
	// Saturated names the counters that have stopped at their maximum, so that their totals are too low.
	Saturated []string `json:"saturated,omitempty" example:"link_downed"`
}

// The two counters that count in units of four bytes, whatever the link's width.
const (
	PortXmitData = "port_xmit_data"
	PortRcvData  = "port_rcv_data"
	portDataUnit = 4
)

// mlx5QCounters are the counters that mlx5 keeps in 32 bits (Linux, mlx5/counters.c).
var mlx5QCounters = strings.Fields(`rx_write_requests rx_read_requests rx_atomic_requests rx_dct_connect
	out_of_buffer out_of_sequence duplicate_request rnr_nak_retry_err packet_seq_err implied_nak_seq_err
	local_ack_timeout_err resp_local_length_error resp_cqe_error req_cqe_error req_remote_invalid_request
	req_remote_access_errors resp_remote_access_errors resp_cqe_flush_error req_cqe_flush_error
	req_transport_retries_exceeded req_rnr_retries_exceeded roce_adp_retrans roce_adp_retrans_to
	roce_slow_restart roce_slow_restart_cnps roce_slow_restart_trans`)

// narrowMaximums are where the InfiniBand port counters of under 32 bits stop (Linux, core/sysfs.c).
var narrowMaximums = map[string]uint64{
	"local_link_integrity_errors": 1<<4 - 1, "excessive_buffer_overrun_errors": 1<<4 - 1,
	"link_error_recovery": math.MaxUint8, "link_downed": math.MaxUint8,
	"port_xmit_constraint_errors": math.MaxUint8, "port_rcv_constraint_errors": math.MaxUint8,
	"symbol_error": math.MaxUint16, "port_rcv_errors": math.MaxUint16, "port_xmit_discards": math.MaxUint16,
	"port_rcv_remote_physical_errors": math.MaxUint16, "port_rcv_switch_relay_errors": math.MaxUint16,
	"VL15_dropped": math.MaxUint16,
}

// IsSaturated reports whether a raw reading is pinned at its counter's maximum. Whether a larger counter
// has 32 bits depends on the card, but one that still counts is all but never seen at exactly that value.
func IsSaturated(name string, raw uint64) bool {
	if raw == 0 || raw&(raw+1) != 0 { // every maximum is all ones
		return false
	}
	if maximum, narrow := narrowMaximums[name]; narrow && raw == maximum {
		return true
	}
	return raw == math.MaxUint32 && !IsGauge(name)
}

// IsGauge reports whether a name stands for a level, which may fall, and not for a count. bnxt_re lists such
// values among its counters (Linux 6.12, bnxt_re/hw_counters.c), and so does mana its congestion control's rate (mana/counters.c).
func IsGauge(name string) bool {
	return strings.HasPrefix(name, "active_") || strings.HasPrefix(name, "watermark_") || name == "db_fifo_register" || name == "current_rate"
}

// countsTraffic reports whether a name stands for bytes or packets.
func countsTraffic(name string) bool {
	units := []string{"_bytes", "_data", "Octets", "_packets", "_pkts", "Pkts"}
	return slices.ContainsFunc(units, func(unit string) bool { return strings.HasSuffix(name, unit) })
}

// CheckCounterName accepts the names that drivers give, which may have punctuation, as hfi1's "SwLinkUp,32" does.
func CheckCounterName(name string) error {
	isUnprintable := func(r rune) bool { return r < ' ' || r > '~' }
	if name == "" || len(name) > 64 || strings.ContainsFunc(name, isUnprintable) {
		return fmt.Errorf("%.80q is not a counter's name, which has up to 64 printable ASCII characters", name)
	}
	return nil
}
