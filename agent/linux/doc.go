// Package linux is the agent's back end on a real Linux machine. It finds devices in sysfs and their QPs
// by netlink, and limits another process's QP by borrowing that process's uverbs file for one call.
//
// It never changes a QP's state, and the guard keeps that call and the owner's apart. What it cannot reach,
// cannot tell apart or cannot guard so, it leaves alone and reports as unreachable.
//
// The system calls are behind [kernel.Calls]. Package linuxtest puts models of Broadcom's and NVIDIA's
// drivers there, and e2e/vm runs all of this on a real kernel.
package linux
