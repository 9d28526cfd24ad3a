package rdma

import (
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

// Ledger turns raw readings, which wrap and reset, into totals that only grow. The zero Ledger is empty.
type Ledger struct {
	// Ports holds each port's accounts. Port 0 is the device itself.
	Ports map[uint32]*PortLedger `cbor:"1,keyasint"`
	// ResetAt is when the device last restarted its counters, where that is known.
	ResetAt int64 `cbor:"2,keyasint,omitempty"`
}

// PortLedger holds one port's accounts, by counter name.
type PortLedger struct {
	Role     PortRole           `cbor:"1,keyasint"`
	Accounts map[string]Account `cbor:"2,keyasint"`
}

// Account is the state of one counter. It outlasts a gap, so that counting goes on where it stopped.
type Account struct {
	_       struct{} `cbor:",toarray"`
	Raw     uint64
	Carried uint64 // what wraps and resets took: the total is Raw + Carried
	Absent  bool
}

// Record takes a reading. resetAt is when the device is last known to have restarted its counters, or 0.
func (l *Ledger) Record(driver Driver, reading Counters, resetAt int64) {
	wasReset := resetAt != 0 && resetAt != l.ResetAt
	l.ResetAt = resetAt
	if l.Ports == nil {
		l.Ports = map[uint32]*PortLedger{}
	}
	read := map[uint32]map[string]uint64{0: reading.Device}
	l.port(0)
	for _, port := range reading.Ports {
		read[port.Port] = port.Counters
		l.port(port.Port).Role = port.Role
	}
	for number, port := range l.Ports {
		port.record(driver, read[number], wasReset)
	}
}

func (l *Ledger) port(number uint32) *PortLedger {
	if l.Ports[number] == nil {
		l.Ports[number] = &PortLedger{Accounts: map[string]Account{}}
	}
	return l.Ports[number]
}

func (p *PortLedger) record(driver Driver, values map[string]uint64, wasReset bool) {
	for name, account := range p.Accounts {
		if _, present := values[name]; wasReset || !present {
			account.Absent = !present
			if wasReset {
				account.Raw, account.Carried = 0, account.total()
			}
			p.Accounts[name] = account
		}
	}
	for name, raw := range values {
		account := p.Accounts[name]
		if raw < account.Raw {
			account.Carried = saturatingAdd(account.Carried, lost(driver, name, account.Raw, raw))
		}
		p.Accounts[name] = Account{Raw: raw, Carried: account.Carried}
	}
}

// lost is what a counter dropped in falling from before to after. A 32-bit counter is taken to have
// wrapped if that needs less than half its range; any other fall is a reset.
func lost(driver Driver, name string, before, after uint64) uint64 {
	narrow := driver == Mlx5 && slices.Contains(mlx5QCounters, strings.TrimPrefix(name, "vport_"))
	if narrow && before <= math.MaxUint32 && before-after > math.MaxInt32 {
		return 1 << 32
	}
	return before
}

func (a Account) total() uint64 { return saturatingAdd(a.Raw, a.Carried) }

func saturatingAdd(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }

// Totals returns the counters that the last reading had.
func (l *Ledger) Totals() Counters {
	totals := Counters{Device: map[string]uint64{}, Ports: []PortCounters{}}
	for number, port := range l.Ports {
		values := make(map[string]uint64, len(port.Accounts))
		for name, account := range port.Accounts {
			if !account.Absent {
				values[name] = account.total()
			}
		}
		if number == 0 {
			totals.Device = values
			continue
		}
		totals.Ports = append(totals.Ports, PortCounters{
			Port: number, Role: port.Role, Counters: values,
			XmitBytes: dataBytes(values, PortXmitData), RcvBytes: dataBytes(values, PortRcvData),
		})
	}
	slices.SortFunc(totals.Ports, func(a, b PortCounters) int { return int(a.Port) - int(b.Port) })
	return totals
}

func dataBytes(values map[string]uint64, name string) *uint64 {
	units, ok := values[name]
	if !ok {
		return nil
	}
	return new(min(units, math.MaxUint64/portDataUnit) * portDataUnit)
}
