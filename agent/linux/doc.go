// Package linux is the agent's back end on a real Linux machine. It finds devices in sysfs and their QPs
// by netlink, and limits another process's QP by borrowing that process's uverbs file for one call.
//
// It never changes a QP's state, and the guard keeps that call and the owner's apart. What it cannot reach,
// cannot tell apart or cannot guard so, it leaves alone and reports as unreachable.
//
// Package qptable holds what is known of a device's QPs, and makes the decisions. The code here asks the table what to
// do, calls the kernel with no lock on the table, and tells the table what came of it. Start with [Host.Scan],
// [Device.QPs] and [Device.SetLimit]. Any goroutine may call a Host or a Device.
//
// The system calls are behind [kernel.Calls]. Package linuxtest puts models of Broadcom's and NVIDIA's
// drivers there, and e2e/vm runs all of this on a real kernel.
package linux
