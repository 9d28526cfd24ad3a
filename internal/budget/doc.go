// Package budget decides how QPs share budgets. It does no I/O and has no clock. The agent, the plans and the
// server all run it.
//
// # Words
//
// A budget's [Terms] give its rate to each of its pools. A [Pool] is the QPs that must stay within that rate
// together: those of one device or of the whole fleet, and with "per" those of one value of a label. With
// "share_by", a pool is divided among sharers, the values of another label, before it is divided among QPs.
//
// A QP may draw on many pools. Its [Route] lists them, and a place is an index into that list. The QP's [Claim]
// says what it asks for, and its share is the limit that it gets, which fits all its pools. A shaper is whatever
// enforces one share. It serves one QP, or several under the pacer.
//
// A host sends the server a [Bid], which sums up its claims. It gets back a [Grant] for each fleet pool. Its charge
// is the most that it may still hold of that pool, and the server keeps both in an [Account]. A host with no QP in a
// pool has a small grant there, its reserve, which as a rule needs no account.
//
// # One calculation, in two places
//
// A division turns claims into max-min fair shares.
//
//   - The server, in [Fleet.Rebalance], divides among the claims in all hosts' bids. The sum of a host's shares in a
//     fleet pool becomes that host's grant.
//   - A host, in [Host.Divide], divides among its own QPs, with each grant standing in for its pool. That gives the
//     same shares, and still works while the host is cut off.
//
// Both lower before they raise. A host raises a QP only into room that its other limits have left, and the server
// raises a grant only into room for which no host is charged. Both also leave alone what is nearly right, since every
// change of a share is a call to a device.
//
// # Files
//
//	the division     divide.go, then fill.go, nest.go and minimums.go for the rules of fairness
//	on a host        host.go, and its steps: gather.go, steady.go, ratetable.go, allot.go and bid.go
//	what QPs want    demand.go and sending.go
//	on the server    fleet.go, rebalance.go, and its steps: recovery.go, charges.go, inherit.go, scope.go, claims.go,
//	                 reserve.go, grant.go and finish.go
//	in a plan        forecast.go
//	sent and stored  messages.go, check.go, parts.go and grantrecord.go
//
// The tests run a fleet in memory, whose messages arrive late, against a naive allocator.
package budget
