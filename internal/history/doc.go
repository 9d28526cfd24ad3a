// Package history turns the hosts' running totals into steps of time, and changes in the fleet into events.
// It does no I/O and has no clock. The store calls it under a lock, and writes the results in one transaction.
//
// A step is the usage of one series over a fixed length of time, and a [Tier] is all steps of one length.
//
// Usage passes through three stages. A host's [Bookmarks] say how much of its totals has been counted, and give
// what is new. A [Directory] gives that its series, within the limits on their number. A [Sheet] spreads it over the
// steps of every tier. As bookmarks and steps are stored together, a crash loses both or neither, and the host's
// next totals bring back what was lost.
//
// A [Range] plans the reading of steps, and [Note] decides which changes become events.
package history
