package linuxtest

import (
	"maps"
	"slices"
	"syscall"

	"github.com/mdlayher/netlink"

	"qpacer/rdma"
)

// The model's own copy of the numbers in rdma/rdma_netlink.h.
const (
	nldev = 5 << 10

	cmdDevices = 1
	cmdSummary = 9
	cmdQP      = 10
	cmdPD      = 14
	cmdCharDev = 15

	attrDeviceIndex   = 1
	attrDeviceName    = 2
	attrPort          = 3
	attrSummary       = 15
	attrSummaryEntry  = 16
	attrSummaryName   = 17
	attrSummaryCount  = 18
	attrQPs           = 19
	attrQPEntry       = 20
	attrQPN           = 21
	attrPeer          = 22
	attrReceivePSN    = 23
	attrSendPSN       = 24
	attrType          = 26
	attrState         = 27
	attrPID           = 28
	attrModule        = 29
	attrPD            = 60
	attrCharDev       = 72
	attrDriverID      = 73
	attrDriverDetails = 97
)

// exchange is one netlink request, and its answer so far.
type exchange struct {
	*Machine
	// given has the request's attributes.
	given  map[uint16][]byte
	answer []netlink.Message
}

func (c calls) Netlink(request netlink.Message) ([]netlink.Message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	attributes, err := netlink.UnmarshalAttributes(request.Data)
	if err != nil {
		return nil, err
	}
	x := &exchange{Machine: c.Machine, given: map[uint16][]byte{}}
	for _, a := range attributes {
		x.given[a.Type] = a.Data
	}
	if err := x.serve(request.Header); err != nil {
		return nil, err
	}
	return x.answer, nil
}

func (x *exchange) serve(header netlink.Header) error {
	command := header.Type - nldev
	if command == cmdDevices {
		x.listDevices()
		return nil
	}
	at := slices.IndexFunc(x.cards, func(card *Card) bool { return x.has(attrDeviceIndex) && card.index == x.number(attrDeviceIndex) })
	if at < 0 {
		return syscall.EINVAL
	}

	card := x.cards[at]
	switch {
	case command == cmdQP && header.Flags&netlink.Dump != 0:
		return x.listQPs(card)
	case command == cmdQP && x.has(attrPort):
		return x.readQP(card)
	case command == cmdPD:
		x.readPD()
	case command == cmdSummary:
		x.replyWithRow(attrSummary, attrSummaryEntry, func(e *netlink.AttributeEncoder) {
			e.String(attrSummaryName, "qp")
			e.Uint64(attrSummaryCount, uint64(len(card.qps)))
		})
	case command == cmdCharDev:
		x.reply(func(e *netlink.AttributeEncoder) {
			e.Uint64(attrCharDev, card.deviceNumber())
			e.Uint32(attrDriverID, card.driverID())
		})
	default:
		return syscall.EINVAL
	}
	return nil
}

func (x *exchange) has(attribute uint16) bool      { return x.given[attribute] != nil }
func (x *exchange) number(attribute uint16) uint32 { return native.Uint32(x.given[attribute]) }

// reply adds a message to the answer.
func (x *exchange) reply(write func(*netlink.AttributeEncoder)) {
	message := netlink.NewAttributeEncoder()
	write(message)
	data, err := message.Encode()
	x.check(err)
	x.answer = append(x.answer, netlink.Message{Data: data})
}

// replyWithRow adds a message that has a table of one entry.
func (x *exchange) replyWithRow(table, entry uint16, write func(*netlink.AttributeEncoder)) {
	x.reply(func(e *netlink.AttributeEncoder) {
		e.Nested(table, func(e *netlink.AttributeEncoder) error {
			e.Nested(entry, func(e *netlink.AttributeEncoder) error {
				write(e)
				return nil
			})
			return nil
		})
	})
}

func (x *exchange) listDevices() {
	for _, card := range x.cards {
		x.reply(func(e *netlink.AttributeEncoder) {
			e.Uint32(attrDeviceIndex, card.index)
			e.String(attrDeviceName, card.Name)
		})
	}
}

func (x *exchange) listQPs(card *Card) error {
	failure := x.begin(ListQPs)
	for i, qpn := range slices.Sorted(maps.Keys(card.qps)) {
		qp := card.qps[qpn]
		hidden := qp.Type == "DRIVER" && !x.has(attrDriverDetails)
		skipped := i == 0 && x.failures[SkipFirst] != nil
		onOtherPort := x.has(attrPort) && qp.Port != x.number(attrPort)
		if hidden || skipped || onOtherPort {
			continue
		}
		if qp.queryErr != nil {
			return qp.queryErr
		}
		x.replyWithRow(attrQPs, attrQPEntry, qp.encode)
	}
	return failure
}

func (x *exchange) readQP(card *Card) error {
	failure := x.begin(ReadQP)
	qp := card.qps[x.number(attrQPN)]
	switch {
	case qp == nil:
		return syscall.ENOENT
	case qp.Port != x.number(attrPort):
		return syscall.EAGAIN
	case qp.queryErr != nil:
		return qp.queryErr
	}
	x.reply(qp.encode)
	return failure
}

// readPD names the process that made a protection domain, while that process still holds the domain's file.
func (x *exchange) readPD() {
	for _, p := range x.processes {
		for _, f := range p.files {
			if f.pd == x.number(attrPD) && f.maker == p {
				x.reply(func(e *netlink.AttributeEncoder) { e.Uint32(attrPID, uint32(p.pid)) })
			}
		}
	}
}

func (q *QP) encode(e *netlink.AttributeEncoder) {
	e.Uint32(attrPort, q.Port)
	e.Uint32(attrQPN, q.QPN)
	if q.Module != "" {
		e.String(attrModule, q.Module)
	} else {
		e.Uint32(attrPD, q.PD)
	}
	if q.Thread > 0 {
		e.Uint32(attrPID, uint32(q.Thread))
	}
	if q.Type == rdma.RC || q.Type == rdma.UC {
		e.Uint32(attrPeer, q.Peer)
		e.Uint32(attrReceivePSN, q.ReceivePSN)
	}
	e.Uint32(attrSendPSN, q.SendPSN)
	e.Uint8(attrType, typeNumbers[q.Type])
	e.Uint8(attrState, uint8(slices.Index(rdma.QPStates, q.State)))
}
