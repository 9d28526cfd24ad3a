package kernel

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/mdlayher/netlink"

	"qpacer/rdma"
)

// Commands and attributes, from rdma/rdma_netlink.h.
const (
	nldev = 5 << 10

	cmdDevices = 1
	cmdSystem  = 6
	cmdSummary = 9
	cmdQP      = 10
	cmdPD      = 14
	cmdCharDev = 15

	attrDeviceIndex   = 1
	attrDeviceName    = 2
	attrPort          = 3
	attrSummary       = 15
	attrSummaryName   = 17
	attrSummaryCount  = 18
	attrQPs           = 19
	attrQPN           = 21
	attrPeer          = 22
	attrReceivePSN    = 23
	attrSendPSN       = 24
	attrType          = 26
	attrState         = 27
	attrPID           = 28
	attrModule        = 29
	attrPD            = 60
	attrNetNSShared   = 66
	attrCharDevType   = 69
	attrCharDev       = 72
	attrDriverID      = 73
	attrDriverDetails = 97
)

// PSNs is how many packet sequence numbers there are before they wrap.
const PSNs = 1 << 24

// qpTypes has the names that iproute2 gives to enum ib_qp_type.
var qpTypes = map[uint8]rdma.QPType{
	0: "SMI", 1: "GSI", 2: rdma.RC, 3: rdma.UC, 4: rdma.UD, 5: "RAW_IPV6", 6: "RAW_ETHERTYPE",
	8: rdma.RawPacket, 9: rdma.XRCIni, 10: "XRC_TGT", 255: "DRIVER",
}

// Reading is what both netlink and a query by handle tell of a QP.
type Reading struct {
	State rdma.QPState
	// Peer is the remote QPN, or 0. Netlink gives it and ReceivePSN only for RC and UC.
	Peer                uint32
	SendPSN, ReceivePSN uint32
}

// QP is a queue pair as netlink lists it.
type QP struct {
	Reading
	QPN  uint32
	Type rdma.QPType
	// Port is 0 until the QP has left RESET.
	Port uint32
	// PD numbers its protection domain. A device uses such a number again only after 2^32 others.
	PD uint32
	// Thread is the id of the thread that made it, or 0 if that has exited or is in an outer PID namespace.
	Thread int
	// Module is set for a QP that the kernel owns.
	Module string
}

// IsKernels reports whether the kernel owns the QP, and not an application.
func (q *QP) IsKernels() bool { return q.Module != "" }

// Device is an RDMA device, as netlink knows it.
type Device struct {
	Name string
	// Index differs once the driver has been reloaded.
	Index uint32
	calls Calls
}

// Devices lists the devices of this network namespace.
func Devices(calls Calls) ([]Device, error) {
	var devices []Device
	err := ask(calls, cmdDevices, netlink.Dump, func(*netlink.AttributeEncoder) {}, func(message *netlink.AttributeDecoder) {
		d := Device{calls: calls}
		for message.Next() {
			switch message.Type() {
			case attrDeviceIndex:
				d.Index = message.Uint32()
			case attrDeviceName:
				d.Name = message.String()
			}
		}
		devices = append(devices, d)
	})
	return devices, err
}

// Exclusive reports whether a device belongs to one network namespace, and is hidden from the others.
func Exclusive(calls Calls) (exclusive bool, err error) {
	err = ask(calls, cmdSystem, 0, func(*netlink.AttributeEncoder) {}, func(message *netlink.AttributeDecoder) {
		for message.Next() {
			if message.Type() == attrNetNSShared {
				exclusive = message.Uint8() == 0
			}
		}
	})
	return exclusive, err
}

// Census counts some kinds of a device's objects.
type Census struct{ QPs, PDs, CQs uint64 }

// Census counts the objects, and costs no firmware command.
func (d Device) Census() (census Census, err error) {
	counts := map[string]*uint64{"qp": &census.QPs, "pd": &census.PDs, "cq": &census.CQs}
	err = ask(d.calls, cmdSummary, 0, d.withDriverQPs, entries(attrSummary, func(entry *netlink.AttributeDecoder) {
		var count *uint64
		for entry.Next() {
			if entry.Type() == attrSummaryName {
				count = counts[entry.String()]
			} else if entry.Type() == attrSummaryCount && count != nil {
				*count = entry.Uint64()
			}
		}
	}))
	return census, err
}

// AllPorts, as the port of Device.QPs, lists every QP, even one that is on no port.
const AllPorts = 0

// QPs lists the QPs of a port, at the cost of one query of the driver for each. The kernel resumes a long
// listing by position, so if QPs come or go meanwhile it may repeat one, or skip one that is alive.
// It fails if any one query does.
func (d Device) QPs(port uint32) (qps []QP, err error) {
	write := func(request *netlink.AttributeEncoder) {
		d.withDriverQPs(request)
		if port != AllPorts {
			request.Uint32(attrPort, port)
		}
	}
	err = ask(d.calls, cmdQP, netlink.Dump, write, entries(attrQPs, func(entry *netlink.AttributeDecoder) {
		qps = append(qps, decodeQP(entry))
	}))
	return qps, err
}

// ErrOtherPort is the ENOENT for a number that is in use on another port, or on none.
var ErrOtherPort = fmt.Errorf("not on this port: %w", syscall.ENOENT)

// QP reads a listed QP again. It fails with ENOENT unless the number is in use on its port.
func (d Device) QP(listed QP) (qp QP, err error) {
	err = ask(d.calls, cmdQP, 0, func(request *netlink.AttributeEncoder) {
		request.Uint32(attrDeviceIndex, d.Index)
		request.Uint32(attrPort, max(listed.Port, 1))
		request.Uint32(attrQPN, listed.QPN)
	}, func(message *netlink.AttributeDecoder) { qp = decodeQP(message) })
	if errors.Is(err, syscall.EAGAIN) {
		err = ErrOtherPort
	}
	return qp, err
}

// PDThread returns the thread that made a protection domain, or 0.
func (d Device) PDThread(pd uint32) (thread int, err error) {
	err = ask(d.calls, cmdPD, 0, func(request *netlink.AttributeEncoder) {
		request.Uint32(attrDeviceIndex, d.Index)
		request.Uint32(attrPD, pd)
	}, func(message *netlink.AttributeDecoder) { thread = decodeQP(message).Thread })
	return thread, err
}

// Verbs finds the device's uverbs file.
func (d Device) Verbs() (Verbs, error) {
	verbs := Verbs{calls: d.calls}
	err := ask(d.calls, cmdCharDev, 0, func(request *netlink.AttributeEncoder) {
		request.Uint32(attrDeviceIndex, d.Index)
		request.String(attrCharDevType, "uverbs")
	}, func(message *netlink.AttributeDecoder) {
		for message.Next() {
			switch message.Type() {
			case attrCharDev:
				verbs.number = message.Uint64()
			case attrDriverID:
				verbs.driverID = message.Uint32()
			}
		}
	})
	return verbs, err
}

// withDriverQPs names the device, and asks for the QPs of a driver's own types too, such as EFA's SRD.
// Kernels that hide those by default know the attribute, and older ones pass over it.
func (d Device) withDriverQPs(request *netlink.AttributeEncoder) {
	request.Uint32(attrDeviceIndex, d.Index)
	request.Uint8(attrDriverDetails, 1)
}

func decodeQP(entry *netlink.AttributeDecoder) (qp QP) {
	for entry.Next() {
		switch entry.Type() {
		case attrPort:
			qp.Port = entry.Uint32()
		case attrQPN:
			qp.QPN = entry.Uint32()
		case attrPeer:
			qp.Peer = entry.Uint32()
		case attrReceivePSN:
			qp.ReceivePSN = entry.Uint32() % PSNs
		case attrSendPSN:
			qp.SendPSN = entry.Uint32() % PSNs
		case attrType:
			qp.Type = TypeOf(entry.Uint8())
		case attrState:
			qp.State = stateOf(entry.Uint8())
		case attrPID:
			qp.Thread = int(entry.Uint32())
		case attrModule:
			qp.Module = entry.String()
		case attrPD:
			qp.PD = entry.Uint32()
		}
	}
	return qp
}

// TypeOf names a type by the kernel's number for it.
func TypeOf(number uint8) rdma.QPType { return cmp.Or(qpTypes[number], rdma.UnknownType) }

func stateOf(number uint8) rdma.QPState {
	if int(number) < len(rdma.QPStates) {
		return rdma.QPStates[number]
	}
	return ""
}

// A writer adds the attributes of a request, and a reader takes those of an answer.
type (
	writer = func(*netlink.AttributeEncoder)
	reader = func(*netlink.AttributeDecoder)
)

// entries reads each entry of a message's table.
func entries(table uint16, read reader) reader {
	return func(message *netlink.AttributeDecoder) {
		for message.Next() {
			if message.Type() != table {
				continue
			}
			message.Nested(func(rows *netlink.AttributeDecoder) error {
				for rows.Next() {
					rows.Nested(func(entry *netlink.AttributeDecoder) error { read(entry); return nil })
				}
				return nil
			})
		}
	}
}

// ask sends a request, and reads each message of the answer.
func ask(calls Calls, command netlink.HeaderType, flags netlink.HeaderFlags, write writer, read reader) error {
	request := netlink.NewAttributeEncoder()
	write(request)
	data, err := request.Encode()
	if err != nil {
		return err
	}
	answer, err := calls.Netlink(netlink.Message{Header: netlink.Header{Type: nldev | command, Flags: netlink.Request | flags}, Data: data})
	if err != nil {
		return err
	}
	for _, message := range answer {
		attributes, err := netlink.NewAttributeDecoder(message.Data)
		if err == nil {
			read(attributes)
			err = attributes.Err()
		}
		if err != nil {
			return fmt.Errorf("read netlink's answer: %w", err)
		}
	}
	return nil
}
