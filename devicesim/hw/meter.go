package hw

import (
	"time"

	"qpacer/rdma"
)

// Kind is what a message is on the wire.
type Kind uint8

// The kinds.
const (
	Send Kind = iota
	Write
	ReadRequest
	ReadResponse
	Ack
	kinds
)

// Count is an amount of bytes, packets or messages. Traffic flows evenly, so it has fractions.
type Count float64

// Whole is the count as a register shows it.
func (c Count) Whole() uint64 { return uint64(c + 0.5) }

// Direction is all that has passed one way, ACKs and headers included.
type Direction struct {
	Bytes, Packets Count
	// CNPs are congestion notifications.
	CNPs              Count
	Messages, Payload [kinds]Count
}

// Totals is the traffic of one PCI function.
type Totals struct {
	Tx, Rx Direction
	// Drops are the packets that came for a QP that could not receive.
	Drops Count
}

// Meter is what a device has counted since it last started. The traffic model writes it.
type Meter struct {
	// Functions is indexed as Attributes.Function.
	Functions []Totals
	Uptime    time.Duration
}

// portDataUnit is the bytes in one unit of port_xmit_data and port_rcv_data.
const portDataUnit = 4

// AddPortCounters adds the standard counters of the physical port, which carries every function's traffic.
func (m *Meter) AddPortCounters(counters map[string]uint64) {
	var txBytes, txPackets, rxBytes, rxPackets Count
	for i := range m.Functions {
		tx := &m.Functions[i].Tx
		rx := &m.Functions[i].Rx
		txBytes += tx.Bytes
		txPackets += tx.Packets
		rxBytes += rx.Bytes
		rxPackets += rx.Packets
	}
	counters[rdma.PortXmitData] = txBytes.Whole() / portDataUnit
	counters[rdma.PortRcvData] = rxBytes.Whole() / portDataUnit
	counters["port_xmit_packets"] = txPackets.Whole()
	counters["port_rcv_packets"] = rxPackets.Whole()
}
