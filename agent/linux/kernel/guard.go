package kernel

import (
	"errors"
	"time"
)

// Linux keeps no two calls on a QP apart. It answers EBUSY to a destroy that meets another call, and bnxt_re
// mixes up two modifies. The guard is a BPF program that notes each modify and destroy of an owner's, and
// makes it wait while the agent holds that QP.

// guardPatience is the longest that an owner waits, and how long a destroy is taken to be under way.
const guardPatience = 10 * time.Second

var (
	// ErrGuardIdle says that the kernel does not run the guard's program.
	ErrGuardIdle = errors.New("the kernel's bpf security module is off")
	// ErrChanged says that no call was made on a QP, as its owner has got to it first.
	ErrChanged = errors.New("its owner has modified or destroyed the QP")
)

// Verb is the last modify or destroy that an owner has begun on a handle.
type Verb struct {
	Stamp Stamp
	// Began is zero if the guard has seen none.
	Began   time.Time
	Destroy bool
}

// A Stamp changes with each such verb, and differs between files. So while a handle's is the same, the handle is
// that of the same QP, and its owner has left that as it was.
type Stamp struct{ File, At uint64 }

// LastVerb touches no QP.
func (c Context) LastVerb(handle uint32) (Verb, error) { return c.file.LastVerb(handle) }

// call sends a command about a QP while it holds that, if the owner's last verb allows.
func (c Context) call(handle uint32, allows func(Verb) bool, attributes ...Attribute) (Verb, error) {
	release, err := c.file.Hold(handle)
	if err != nil {
		return Verb{}, err
	}
	defer release()
	switch last, err := c.file.LastVerb(handle); {
	case err != nil:
		return last, err
	case last.Destroy && time.Since(last.Began) < guardPatience, !allows(last):
		return last, ErrChanged
	default:
		return last, c.file.Ioctl(c.driverID, methodInvokeWrite, attributes...)
	}
}
