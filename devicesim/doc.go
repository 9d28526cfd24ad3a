// Package devicesim simulates RDMA devices under traffic.
//
// A Fabric holds devices, each a Card run by one of the drivers in the packages bnxt, mlx5 and efa.
// The drivers decide what a verb answers and which limit the hardware holds. This package moves the
// traffic: every QP sends at a steady pace from one change, step or rest to the next, so its bytes
// follow from the clock, and nothing runs between calls.
//
// A QP's pace is the messages a second that it sends. Start with flow.go, which turns paces into counts, and then
// segment.go, which says when paces are worked out again. Three things bound a pace, in this order: the QP's own
// limit (pace.go), the bucket that it shares with other QPs of its process (bucket.go), and the links (link.go).
//
// Every method is safe for concurrent use, and none calls out while it holds a lock.
package devicesim
