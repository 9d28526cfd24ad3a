// Package wire holds what crosses the network: the REST resources, in JSON, and the messages of the
// hosts' stream, in CBOR.
package wire
