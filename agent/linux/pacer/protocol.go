package pacer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"qpacer/rdma"
)

// These and the types below mirror libqpacer/protocol.h, which says what each field means.
const (
	protocol      = 0x71700002
	maxLabelBytes = 4096
	slots         = 65536
	shares        = 1024
	// reconnectEvery is how often a library looks for an agent that has gone.
	reconnectEvery = 250 * time.Millisecond
)

// memory is what a process shares with the agent. The process can write to any of it at any time.
type memory struct {
	slots  [slots]slot
	shares [shares]share
}

// share is the limit of a bucket, which several QPs spend from.
type share struct {
	mark, limit, expiry, changedAt, edition atomic.Uint64
	waited                                  atomic.Uint64
	_                                       [2]uint64
}

// packLimit gives a limit the form that it has in a slot or a share.
func packLimit(limit rdma.Limit) uint64 {
	return uint64(limit.MaxBurstBytes)<<32 | uint64(limit.RateKbps)
}

// slot has one QP's counts, which the library writes, and its limit, which the agent writes.
type slot struct {
	birth, bytes, packets  atomic.Uint64
	_, share               atomic.Uint32
	limit, expiry, edition atomic.Uint64
	fetched                atomic.Uint64
}

// ownLimit is a rate that the application sets itself. Count is how many it has set, so 0 means none.
type ownLimit struct {
	Kbps, Burst   uint32
	Packet, Count uint16
}

// verb is a modify that the application is about to make.
type verb struct {
	State, Peer uint32
	Own         ownLimit
}

// report is all that a library knows of one slot. If Question is not 0, the application waits for an answer before it makes Next.
type report struct {
	Slot, Birth, QPN uint32
	State, Type      uint8
	Unseen, DEVX     uint8
	BornKbps         uint32
	Own              ownLimit
	Question         uint32
	Next             verb
	Device           [64]byte
	LastBytes        uint64
}

// answer lets the application go on. Kbps is a hardware limit to add to its verb, or 0.
type answer struct{ Slot, Question, Kbps uint32 }

var reportBytes = binary.Size(report{})

func parseReport(message []byte) (r report, err error) {
	if len(message) != reportBytes {
		return r, fmt.Errorf("a report has %d bytes, not %d", len(message), reportBytes)
	}
	if _, err := binary.Decode(message, binary.NativeEndian, &r); err != nil {
		return r, err
	}
	states := uint32(len(rdma.QPStates))
	if r.Slot >= slots || uint32(r.State) >= states || r.Next.State >= states {
		return r, errors.New("a report's slot or state is out of range")
	}
	return r, nil
}

func (r *report) state() rdma.QPState { return rdma.QPStates[r.State] }

func (r *report) device() string {
	name, _, _ := bytes.Cut(r.Device[:], []byte{0})
	return string(name)
}

// modify is the verb that a question is about.
func (r *report) modify() rdma.Modify {
	modify := rdma.Modify{Limit: r.Next.Own.limit()}
	if next := rdma.QPStates[r.Next.State]; next != r.state() {
		modify.State = next
	}
	return modify
}

// limit returns nil if the application has set none.
func (o ownLimit) limit() *rdma.Limit {
	if o.Count == 0 {
		return nil
	}
	return &rdma.Limit{RateKbps: o.Kbps, MaxBurstBytes: o.Burst, TypicalPacketBytes: o.Packet}
}

// parseHello returns the labels that follow the protocol's number.
func parseHello(message []byte) (string, error) {
	if len(message) < 4 || binary.NativeEndian.Uint32(message) != protocol {
		return "", errors.New("it does not speak this agent's protocol: use the libqpacer.so of the agent's release")
	}
	return string(message[4:]), nil
}
