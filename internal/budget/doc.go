// Package budget decides how QPs share budgets. It does no I/O and has no clock, and the agent, the
// plans and the server all run it.
//
// A budget's [Terms] give its rate to each of its pools. A [Pool] is the QPs that must stay within
// that rate together: those of one device or of the whole fleet, and with "per" those of one value of
// a label. With "share_by", a pool is divided among sharers, the values of another label, before it is
// divided among QPs. A QP may draw on many pools, which its [Route] lists, and its share fits them all.
//
// One calculation, in divide.go, turns what QPs claim into max-min fair shares. It runs in two places:
//
//   - The server, in [Fleet.Rebalance], runs it over the claims in all hosts' bids. The sum of a host's
//     shares in a fleet pool becomes that host's [Grant].
//   - A host, in [Host.Divide], runs it over its own QPs, with each grant standing in for its pool. That
//     gives the same shares, and still works while the host is cut off.
//
// Both lower before they raise. A host raises a QP only into room that its other limits have left, and
// the server raises a grant only into room for which no host is charged; see [Account]. Both also leave
// alone what is nearly right (band.go), since every change of a share is a call to a device.
//
// Rules of fairness are in fill.go, nest.go and minimums.go. Who is charged for what is in charges.go,
// inherit.go and recovery.go.
// The tests run a fleet in memory, whose messages arrive late, against a naive allocator.
package budget
