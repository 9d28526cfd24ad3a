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

// A Stamp changes with each such verb, and differs between files. So while a handle's stamp stays the same,
// the handle is of the same QP, and the owner has not modified the QP.
type Stamp struct{ File, At uint64 }

// LastVerb asks the guard, and touches no QP.
func (c Context) LastVerb(handle uint32) (Verb, error) { return c.file.LastVerb(handle) }

// call sends a command about a QP while it holds the QP, if the owner's last verb allows. It returns that verb.
func (c Context) call(handle uint32, allows func(Verb) bool, attributes ...Attribute) (Verb, error) {
	release, err := c.file.Hold(handle)
	if err != nil {
		return Verb{}, err
	}
	defer release()

	last, err := c.file.LastVerb(handle)
	if err != nil {
		return last, err
	}
	mayBeDying := last.Destroy && time.Since(last.Began) < guardPatience
	if mayBeDying || !allows(last) {
		return last, ErrChanged
	}
	return last, c.file.Ioctl(c.driverID, methodInvokeWrite, attributes...)
}
