package devicesim

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"qpacer/devicesim/hw"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/timespec"
	"qpacer/rdma"
)

// The operations that traffic is made of.
const (
	OpSend  = "send"
	OpWrite = "write"
	OpRead  = "read"
)

const (
	defaultMessageBytes = 65536
	maxMessageBytes     = 1 << 31
	maxStepBytes        = 1 << 50
	maxPause            = 365 * 24 * time.Hour
)

// Traffic is what a QP's application offers: a steady rate, or with step_bytes steps and rests.
type Traffic struct {
	// Op is send if left out. UD and RAW_PACKET QPs have no other way to transmit, so there write means send.
	Op string `json:"op,omitempty" yaml:"op,omitempty" enums:"send,write,read" example:"write"`
	// Rate is the payload offered, without headers. With "0Gbps" the QP is idle.
	Rate string `json:"rate" yaml:"rate" validate:"required" example:"10Gbps"`
	// MessageBytes is 65536 if left out.
	MessageBytes *uint32 `json:"message_bytes,omitempty" yaml:"message_bytes,omitempty" example:"1048576"`
	// StepBytes is the payload of one step, which is sent as fast as rate and the limits allow. What cannot be sent yet waits.
	StepBytes *uint64 `json:"step_bytes,omitempty" yaml:"step_bytes,omitempty" swaggertype:"number" example:"16777216"`
	// Pause is the rest after each step. The QPs of one entry rest only when all have finished.
	Pause string `json:"pause,omitempty" yaml:"pause,omitempty" example:"800ms"`
	// InTurn makes the QPs of one entry send their steps one after another.
	InTurn bool `json:"in_turn,omitempty" yaml:"in_turn,omitempty"`
}

// Header sizes in bytes.
const (
	ethernetHeader = 14
	roceHeaders    = ethernetHeader + 20 + 8 + 12 + 4 // with IPv4, UDP, BTH and ICRC
	rethHeader     = 16
	aethHeader     = 4
	dethHeader     = 8
)

// leg is one message on its way in one direction.
type leg struct {
	kind                    hw.Kind
	bytes, packets, payload float64
}

// pattern is Traffic as it goes on the wire. It never changes, so like QPs share it.
type pattern struct {
	Traffic
	// offered is in messages a second.
	offered float64
	// reply is the READ response or the ACK, and empty on an unreliable QP.
	request, reply leg
	// responseBytes is what a message costs the peer's limit: the reply, unless that is an ACK.
	responseBytes float64
	plan          stepPlan
}

// operations lists what QPs of a type can do.
func operations(t rdma.QPType) []string {
	switch t {
	case rdma.UD, rdma.RawPacket:
		return []string{OpSend}
	case rdma.UC:
		return []string{OpSend, OpWrite}
	default:
		return []string{OpSend, OpWrite, OpRead}
	}
}

func reliable(t rdma.QPType) bool { return t == rdma.RC || t == rdma.XRCIni || t == rdma.SRD }

// newPattern packetises traffic for a QP. No traffic, or a rate of zero, gives no pattern.
func newPattern(traffic *Traffic, qp *hw.Attributes) (*pattern, error) {
	if traffic == nil {
		return nil, nil
	}
	op, err := traffic.operation(qp.Type)
	if err != nil {
		return nil, err
	}
	if traffic.Rate == "" {
		return nil, field.Errorf("traffic.rate", `give the payload offered, such as "10Gbps"`)
	}
	size := *cmp.Or(traffic.MessageBytes, u32(defaultMessageBytes))
	if size == 0 || size > maxMessageBytes {
		return nil, field.Errorf("traffic.message_bytes", "use 1 to %d", uint32(maxMessageBytes))
	}
	pause, err := traffic.checkSteps()
	if err != nil {
		return nil, err
	}
	rate, err := rdma.ParseRate(traffic.Rate)
	if errors.Is(err, rdma.ErrZeroRate) {
		return nil, nil
	}
	if err != nil {
		return nil, field.In("traffic.rate", err)
	}

	p := &pattern{Traffic: Traffic{Op: op, Rate: rate.String(), MessageBytes: &size, InTurn: traffic.InTurn}}
	if traffic.StepBytes != nil {
		step := *traffic.StepBytes
		size = uint32(min(uint64(size), step))
		p.StepBytes = &step
		p.plan = stepPlan{messages: float64(step) / float64(size), pause: pause, inTurn: traffic.InTurn}
	}
	if pause > 0 {
		p.Pause = pause.String()
	}
	p.offered = float64(rate.BytesPerSecond()) / float64(size)
	p.packetise(qp, uint64(size))
	return p, nil
}

// operation returns the traffic's op as a QP of a type performs it.
func (t *Traffic) operation(qpType rdma.QPType) (string, error) {
	op := cmp.Or(strings.ToLower(t.Op), OpSend)
	known := operations(qpType)
	switch {
	case slices.Contains(known, op):
		return op, nil
	case op == OpWrite:
		return OpSend, nil
	}
	return "", field.Errorf("traffic.op", "%s QPs cannot %.40q: use %s", qpType, t.Op, strings.Join(known, " or "))
}

// checkSteps checks the keys that make traffic step, and returns its pause.
func (t *Traffic) checkSteps() (time.Duration, error) {
	switch {
	case t.StepBytes == nil && t.Pause != "":
		return 0, field.Errorf("traffic.pause", "only steps have one: give step_bytes too, or leave it out")
	case t.StepBytes == nil && t.InTurn:
		return 0, field.Errorf("traffic.in_turn", "only steps are sent in turn: give step_bytes too, or leave it out")
	case t.StepBytes != nil && (*t.StepBytes == 0 || *t.StepBytes > maxStepBytes):
		return 0, field.Errorf("traffic.step_bytes", "use 1 to %d, or leave it out for a steady rate", uint64(maxStepBytes))
	case t.Pause == "":
		return 0, nil
	}
	pause, err := timespec.ParseDuration(t.Pause)
	if err != nil || pause > maxPause {
		return 0, field.Errorf("traffic.pause", `%.40q is not a time from 0s to a year: give one such as "800ms"`, t.Pause)
	}
	return pause, nil
}

// packetise works out the request and the reply of a message with so many bytes of payload.
func (p *pattern) packetise(qp *hw.Attributes, size uint64) {
	packets := (size + uint64(qp.MTU) - 1) / uint64(qp.MTU)
	padded := (size + 3) &^ 3 // to a multiple of four bytes
	bytes := padded + packets*roceHeaders
	data := func(kind hw.Kind, bytes uint64) leg {
		return leg{kind: kind, bytes: float64(bytes), packets: float64(packets), payload: float64(size)}
	}

	if reliable(qp.Type) {
		p.reply = leg{kind: hw.Ack, bytes: roceHeaders + aethHeader, packets: 1}
	} else {
		p.reply = leg{kind: hw.Ack}
	}
	switch {
	case qp.Type == rdma.RawPacket:
		p.request = data(hw.Send, size+packets*ethernetHeader)
	case qp.Type == rdma.UD:
		p.request = data(hw.Send, bytes+packets*dethHeader)
	case p.Op == OpSend:
		p.request = data(hw.Send, bytes)
	case p.Op == OpWrite:
		p.request = data(hw.Write, bytes+rethHeader)
	default:
		p.request = leg{kind: hw.ReadRequest, bytes: roceHeaders + rethHeader, packets: 1}
		p.reply = data(hw.ReadResponse, bytes+min(packets, 2)*aethHeader) // in the first and the last packet
		p.responseBytes = p.reply.bytes
	}
}

// count adds so many of these legs to a function's totals.
func (l *leg) count(into *hw.Direction, messages float64) {
	into.Bytes += hw.Count(messages * l.bytes)
	into.Packets += hw.Count(messages * l.packets)
	into.Messages[l.kind] += hw.Count(messages)
	into.Payload[l.kind] += hw.Count(messages * l.payload)
}
