// Package qptable is what the agent knows of one real device's QPs, and all that it decides about them.
//
// Netlink lists a QP by its number, but a limit is set by the QP's handle in its owner's file, and the kernel does not
// say which handle is which QP's. A [Table] works that out from readings, notices when the answer goes out of date, and
// decides which calls to make. It also counts each QP's packets.
//
// The package is pure. Package linux tells a Table the time and what the kernel has answered, and the Table says what
// to ask or call next. Only one goroutine at a time may use a Table. A *QP, *Process or *Binding is a reference to
// hand back to the Table: its exported fields never change, so any goroutine may read them.
//
// Start with testdata/matching.txt, and then read table.go, listing.go, binding.go and limit.go.
package qptable
