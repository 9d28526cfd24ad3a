package kernel

import (
	"encoding/binary"
	"math"
	"slices"
	"syscall"

	"qpacer/rdma"
)

// Methods, attributes and commands, from rdma/ib_user_ioctl_cmds.h and rdma/ib_user_verbs.h.
const (
	methodInvokeWrite = 0
	attrCommandIn     = 0
	attrCommandOut    = 1
	attrCommand       = 2
	attrDriverIn      = 1 << 12

	methodHandles = 1
	attrObject    = 0
	attrTotal     = 1
	attrHandles   = 2
	objectQP      = 4

	methodDestroyQP = 1

	commandMask      = 0xff
	commandDestroyQP = 27
	commandQueryQP   = 25
	commandModifyQP  = 1<<31 | 26 // the extended command, as only that carries a rate
	maskRateLimit    = 1 << 25

	// Where a command has its QP's handle.
	handleAt, modifyHandleAt = 8, 64

	driverMlx5 = 1
)

// MaxHandles is how many handles fit in an attribute.
const MaxHandles = math.MaxUint16 / 4

// Verbs is a device's uverbs character device.
type Verbs struct {
	calls    Calls
	number   uint64
	driverID uint32
}

// Descriptors lists a process's descriptors of this device.
func (v Verbs) Descriptors(pid int) ([]Descriptor, error) { return v.calls.Descriptors(pid, v.number) }

// Distinct returns one descriptor for each open file, leaving out the files that are among known.
func (v Verbs) Distinct(known, descriptors []Descriptor) (distinct []Descriptor) {
	for _, d := range descriptors {
		isSameFile := func(earlier Descriptor) bool { return v.calls.SameFile(d, earlier) }
		isRepeat := slices.ContainsFunc(known, isSameFile) || slices.ContainsFunc(distinct, isSameFile)
		if !isRepeat {
			distinct = append(distinct, d)
		}
	}
	return distinct
}

// Borrow lends another process's context to use, and gives it back when that returns.
func (v Verbs) Borrow(d Descriptor, use func(Context) error) error {
	file, err := v.calls.Borrow(d, v.number)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(Context{file, v.driverID})
}

// Context is an open uverbs file, which knows its QPs by handles. A handle stays the same for a QP's
// life, and is given to the next new object as soon as the QP is destroyed.
type Context struct {
	file     File
	driverID uint32
}

// Handles lists the handles of the newest MaxHandles QPs, newest first. It touches no QP.
func (c Context) Handles() ([]uint32, error) {
	for room := 256; ; room = min(room*8, MaxHandles) {
		total := make([]byte, 4)
		list := make([]byte, 4*room)
		err := c.file.Ioctl(c.driverID, methodHandles, constant(attrObject, objectQP),
			Attribute{ID: attrTotal, Data: total, Output: true}, Attribute{ID: attrHandles, Data: list, Output: true})
		if err != nil {
			return nil, err
		}
		// The total is cut to the room that there was.
		if count := int(binary.NativeEndian.Uint32(total)); count < room || room == MaxHandles {
			handles := make([]uint32, min(count, room))
			for i := range handles {
				handles[i] = binary.NativeEndian.Uint32(list[4*i:])
			}
			return handles, nil
		}
	}
}

// Query reads a QP, and says what its owner last did to it. The answer has neither its number nor its type.
func (c Context) Query(handle uint32) (Reading, Verb, error) {
	// struct ib_uverbs_query_qp, and its response.
	command := make([]byte, 16)
	response := make([]byte, 128)
	binary.NativeEndian.PutUint32(command[handleAt:], handle)
	last, err := c.call(handle, func(Verb) bool { return true }, constant(attrCommand, commandQueryQP),
		Attribute{ID: attrCommandIn, Data: command}, Attribute{ID: attrCommandOut, Data: response, Output: true})
	return Reading{
		ReceivePSN: binary.NativeEndian.Uint32(response[88:]) % PSNs,
		SendPSN:    binary.NativeEndian.Uint32(response[92:]) % PSNs,
		Peer:       binary.NativeEndian.Uint32(response[96:]),
		State:      stateOf(response[108]),
	}, last, err
}

// SetLimit makes the rate-only modify, if the handle still has this stamp. A burst or a packet size goes in
// mlx5's own form, which is the only one that there is.
func (c Context) SetLimit(handle uint32, stamp Stamp, limit rdma.Limit) error {
	// struct ib_uverbs_ex_modify_qp, and its response.
	command := make([]byte, 120)
	response := make([]byte, 8)
	binary.NativeEndian.PutUint32(command[modifyHandleAt:], handle)
	binary.NativeEndian.PutUint32(command[68:], maskRateLimit)
	binary.NativeEndian.PutUint32(command[112:], limit.RateKbps)
	attributes := []Attribute{
		constant(attrCommand, commandModifyQP), {ID: attrCommandIn, Data: command}, {ID: attrCommandOut, Data: response, Output: true},
	}
	if limit.MaxBurstBytes != 0 || limit.TypicalPacketBytes != 0 {
		if c.driverID != driverMlx5 {
			return syscall.EINVAL
		}
		burst := make([]byte, 16) // struct mlx5_ib_modify_qp
		binary.NativeEndian.PutUint32(burst[4:], limit.MaxBurstBytes)
		binary.NativeEndian.PutUint16(burst[8:], limit.TypicalPacketBytes)
		attributes = append(attributes, Attribute{ID: attrDriverIn, Data: burst})
	}
	_, err := c.call(handle, func(last Verb) bool { return last.Stamp == stamp }, attributes...)
	return err
}

// constant is an attribute that holds a number.
func constant(id uint16, value uint64) Attribute {
	return Attribute{ID: id, Data: binary.NativeEndian.AppendUint64(nil, value)}
}
