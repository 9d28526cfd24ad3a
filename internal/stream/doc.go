// Package stream holds the messages between a server and a host's agent, in CBOR, and the checks on
// what an agent sends. The server stores some of their parts as they arrive, so a key never changes its meaning.
package stream
