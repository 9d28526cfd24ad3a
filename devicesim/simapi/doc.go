// Package simapi runs a fleet of simulated hosts, each with its own agent, and serves the
// simulator's routes: the devices' own view, and the place to play the application.
//
// A fleet file is read (parse.go), checked (layout.go) and built (simulator.go). A route then acts as an application
// would (application.go), through verbs that tell the host's agent what they do (verbs.go). The agent reaches
// its devices through backend.go.
//
//	@title			qpacer simulator
//	@version		1
//	@description	The simulated devices' own view, and the place to play the application: create QPs, call the
//	@description	modify verb, offer traffic and inject faults. Authorize with the token that the simulator was
//	@description	started with. The examples work against the demo fleet.
//	@accept			json
//	@produce		json
//
//	@tag.name			qps
//	@tag.description	Play the application, and see the limits that the hardware holds.
//	@tag.name			devices
//	@tag.description	Capabilities, raw counters and EFA's admin queue.
//	@tag.name			faults
//	@tag.description	Break a device, and mend it.
//	@tag.name			nvme
//	@tag.description	Kernel-owned QPs.
//	@tag.name			health
//	@tag.description	For probes.
//	@securityDefinitions.apikey	BearerAuth
//	@in							header
//	@name						Authorization
//	@description				The token that the simulator was started with. The word Bearer is added for you.
package simapi
