// Package pacer is the agent's end of libqpacer.so, the library that qpacer run loads into a process.
//
// Each such process connects to the agent's socket, hands over some shared memory, and reports its QPs.
// A [Server] passes that on to the agent, and wraps the host's devices so that the agent's software limits
// go into that memory and exact byte counts come out of it. libqpacer/protocol.h is the other end.
//
// A client is one connection, and a claim is one QP that a client has reported. In the shared memory, a slot has one
// QP's counts and limit, and a share has the limit of a bucket that several QPs spend from.
//
// Start with client.go and reports.go for what comes in, and with device.go and listing.go for what the agent sees.
// Each client has a goroutine, and Server.mu guards all state.
//
// Any local user can connect, so nothing that a process says is believed:
//
//   - The kernel says who it is, and whose each QP is. A report of another's QP changes nothing.
//     unconfirmed.go says what becomes of a QP that the kernel cannot speak of.
//   - Its memory is mapped only if it cannot shrink, and the numbers in it bear only on its own QPs. Those are
//     checked against the QP's sequence numbers and its limit.
//   - What is kept for it is bounded by the QPs that it really has, or by a fixed number where that is not known.
//     Each connection has a goroutine of its own, and a user's false reports are slowed down.
package pacer
