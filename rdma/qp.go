package rdma

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// QPType is a queue pair's transport. Real hosts also have types that are not listed here, such as GSI.
type QPType string

// The types that a device may pace and simulators can create.
const (
	RC        QPType = "RC"
	UC        QPType = "UC"
	UD        QPType = "UD"
	RawPacket QPType = "RAW_PACKET"
	XRCIni    QPType = "XRC_INI"
	SRD       QPType = "SRD"
)

// QPTypes lists them all.
var QPTypes = []QPType{RC, UC, UD, RawPacket, XRCIni, SRD}

// ParseQPType reads one of QPTypes in any letter case.
func ParseQPType(text string) (QPType, error) { return parseName(text, "QP type", QPTypes) }

// listedQPTypes are all that real hosts list. The last two are what rdma prints for a type that it has no name for.
var listedQPTypes = append(slices.Clone(QPTypes), "SMI", "GSI", "XRC_TGT", "RAW_IPV6", "RAW_ETHERTYPE", "DRIVER", "UNKNOWN")

// ParseListedQPType reads any type that a real host may list, in any letter case.
func ParseListedQPType(text string) (QPType, error) { return parseName(text, "QP type", listedQPTypes) }

// QPState is a state of the verbs state machine.
type QPState string

// The seven states.
const (
	Reset QPState = "RESET"
	Init  QPState = "INIT"
	RTR   QPState = "RTR"
	RTS   QPState = "RTS"
	SQD   QPState = "SQD"
	SQE   QPState = "SQE"
	Err   QPState = "ERR"
)

// QPStates lists them in the kernel's order.
var QPStates = []QPState{Reset, Init, RTR, RTS, SQD, SQE, Err}

// Before returns the state from which a QP comes to INIT, RTR or RTS on its way up.
func (s QPState) Before() QPState { return QPStates[max(slices.Index(QPStates, s)-1, 0)] }

// Precedes reports whether a QP in the other state could have come to this one only through RESET.
func (s QPState) Precedes(other QPState) bool {
	at := slices.Index(QPStates, s)
	isEarlier := at >= 0 && at < slices.Index(QPStates, other)
	// A QP can come back to RTS or SQD from a later state, unless that state is ERR.
	isOnTheWayUp := s == Reset || s == Init || s == RTR
	return isEarlier && (isOnTheWayUp || other == Err)
}

// ParseQPState reads one of QPStates in any letter case.
func ParseQPState(text string) (QPState, error) { return parseName(text, "QP state", QPStates) }

func parseName[T ~string](text, what string, known []T) (T, error) {
	if name := T(strings.ToUpper(text)); slices.Contains(known, name) {
		return name, nil
	}
	return "", fmt.Errorf("%.40q is not a %s: use one of %s", text, what, Join(known))
}

// Join lists names for a message.
func Join[T ~string](names []T) string {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = string(name)
	}
	return strings.Join(words, ", ")
}

// Class is all that a policy can tell about a QP. QPs of one class on one device resolve alike.
type Class struct {
	Type   QPType   `json:"type" cbor:"1,keyasint" swaggertype:"string" example:"RC"`
	Labels LabelSet `json:"labels" cbor:"2,keyasint,omitempty" swaggertype:"object,string"`
	// Kernel is set for a QP that the kernel owns, such as NVMe's. No process can modify it.
	Kernel bool `json:"kernel_owned,omitempty" cbor:"3,keyasint,omitempty"`
	// Pacer is set for a QP that was made through the library that qpacer run loads.
	Pacer bool `json:"pacer,omitempty" cbor:"21,keyasint,omitempty"`
	// Unreachable says why the agent cannot get at the QP to set its rate, if it cannot.
	Unreachable string `json:"unreachable,omitempty" cbor:"22,keyasint,omitempty"`
}

// Owner is the process, or with no PID the kernel module, that holds a QP.
type Owner struct {
	PID  uint32 `json:"pid,omitempty" cbor:"4,keyasint,omitempty"`
	Comm string `json:"comm,omitempty" cbor:"5,keyasint,omitempty"`
}

// Peer is the other end of a connection. Real hosts know only its QPN.
type Peer struct {
	Host   string `json:"host,omitempty" example:"gpu-2"`
	Device string `json:"device,omitempty" example:"bnxt_re0"`
	QPN    uint32 `json:"qpn" example:"2"`
}

// QP is a queue pair as its host sees it.
type QP struct {
	QPN uint32 `json:"qpn" example:"2"`
	Class
	State QPState `json:"state" swaggertype:"string" example:"RTS"`
	Owner
	Peer *Peer `json:"peer,omitempty"`
}

// Limit is what the rate-only call sets. The zero Limit is none, and a zero burst or packet size
// is the device's default.
type Limit struct {
	RateKbps           uint32
	MaxBurstBytes      uint32
	TypicalPacketBytes uint16
}

// Rate widens the limit's rate.
func (l Limit) Rate() Kbps { return Kbps(l.RateKbps) }

// Modify is one call of the modify verb: a transition, which may carry a rate but no burst, or
// with no State the rate-only call.
type Modify struct {
	State QPState
	Limit *Limit
}

// ShaperState is what bnxt_re's debugfs says of a QP. It is the last rate that was requested, and
// outlasts RESET, so it can refute a limit but not prove one by itself.
type ShaperState struct {
	Allocated bool
	RateKbps  uint32
}

// QPBytes is what a QP has sent and received so far, headers included. Tx leaves out ACKs, as a limit does.
type QPBytes struct {
	QPN    uint32
	Tx, Rx uint64
	// Birth, unless 0, tells the QP from others that have had its number.
	Birth uint64
	// Reads says whether the QP's own READs are bringing it data, if ReadsKnown.
	Reads, ReadsKnown bool
	// Estimated is set where the counts come from packets' sequence numbers.
	Estimated bool
	// Bypassed is set while a QP under the pacer sends more than the pacer has counted.
	Bypassed bool
	// Waited is for how long any work has waited for the pacer's bucket that the QP spends from, up to now.
	Waited time.Duration
	// Read is there once the QP has had a READ that the pacer counts, or would count but cannot see.
	Read *ReadBytes
}

// ReadBytes are two counts that are otherwise the same as Tx. READs set them apart, because the pacer charges
// their data to the reader, while it is the responder that transmits it.
type ReadBytes struct {
	// Out is what has left by the QP's link.
	Out uint64
	// Usage has each byte at one end only: READ data is the reader's if its pacer counts it, and otherwise the responder's.
	Usage uint64
}

// Usage is the count to add up over QPs.
func (b *QPBytes) Usage() uint64 {
	if b.Read != nil {
		return b.Read.Usage
	}
	return b.Tx
}

// Errno is a verb's failure, by its name in errno.h.
type Errno string

// The errnos that the three drivers give.
const (
	EINVAL     Errno = "EINVAL"
	EIO        Errno = "EIO"
	ENODEV     Errno = "ENODEV"
	ENOENT     Errno = "ENOENT"
	ENOMEM     Errno = "ENOMEM"
	ENOSPC     Errno = "ENOSPC"
	EOPNOTSUPP Errno = "EOPNOTSUPP"
	ETIME      Errno = "ETIME"
	ETIMEDOUT  Errno = "ETIMEDOUT"
)

func (e Errno) Error() string { return string(e) }
