// Package stream holds the messages between a server and a host's agent, in CBOR, and the checks on
// what an agent sends. The server stores some of their parts as they arrive, so a key never changes its meaning.
//
// Start with [Push] and [Report] in messages.go. A report describes a device's QPs in three parts that change at
// different speeds: a [QPTable] has their limits, a [Roster] their owners, and [Traffic] their rates. A server
// reads the first two through its one [Decoder], which shares like tables.
//
// A Decoder is safe for concurrent use. All else is plain data, which any goroutine may read.
package stream
