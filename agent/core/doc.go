// Package core decides everything that a host's agent does. It is a state machine with no I/O, lock or
// clock, so the same code runs under the simulator, on a real kernel, in scenarios written as text,
// and in the server's plans.
//
// The caller tells a [Host] of events, one at a time, by its methods: a push from the server, a listing
// of a device's QPs, an owner's verb, the answers to commands, a reading of byte counts. It then calls
// [Host.Decide], and carries out the [Work] that this returns. The results are new events.
//
// Events need not arrive in the order in which they happened on the device. Where the order is unknown,
// the core takes the QP's limit to be unknown too, and sets it again.
//
// Start reading at [Host.Decide], and then converge.go. A host has a policySet, and a device for each card, which keeps
// the record of each qp. The device's parts each have one job:
//
//   - changes: what has changed, and what is due
//   - slots: the shapers or rate-table entries that limits use up
//   - dispatcher: the batches of commands, and retries
//   - listings: whether the list of QPs can be trusted
//   - shaperSet: what the budgets are divided among
//   - sampler: the rates of one report interval
//   - counter: whose bytes each QP's are, for the running totals
//
// The scenarios in testdata show it at work. "go test ./agent/core -update" rewrites their expected output.
package core
