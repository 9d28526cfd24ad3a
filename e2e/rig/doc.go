// Package rig drives qpacer from outside, and needs no testing.T, so programs can use it. All of it stays on loopback.
//
// Start with Rig, which runs servers and simulators as child processes. Simulator is a client of a
// simulator's API, Agent plays a host on its stream, and Proxy breaks connections. A Process and a Proxy are
// safe for concurrent use. Package testrig starts the same parts inside a test.
package rig
