// Package policy is a policy as its users know it: the fields that they write, and the statuses that
// they read. It is light enough for any client to link.
//
// Start with [Spec], which [Spec.Normalize] checks. A policy with the scope qp is a cap, which gives each QP
// the whole rate. Any other is a budget, whose QPs share the rate. [Outcome] says how a policy fares on one
// QP, and [State] sums that up across the fleet.
//
// The package is pure, and any goroutine may call it. The server's package rules decides what a policy does.
package policy
