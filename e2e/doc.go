// Package e2e tests qpacer as a whole, through its two HTTP APIs only. Each test has a server, a
// database and a small simulated fleet of its own, and every answer is checked against the generated
// specifications. Start with harness_test.go; answer_patterns_test.go has the patterns that answers must match.
//
// The folders below hold the other whole-system tests, and what they share:
//
//	testrig     starts a server, a simulator, a proxy and clients inside a test
//	rig         starts the same as child processes, for bench and chaos
//	await       waits for a channel or a condition
//	agreement   plans, statuses and devices agree on random fleets
//	dashboard   the dashboard, in a browser
//	deployment  the files in deploy/, under the programs that read them
//	faults      one named fault at a time
//	layout      which package may import which
//	manual      the manual's commands and links
//	upgrade     what earlier releases stored
//	vm          real jobs on a real kernel
//	bench       a program that measures a large fleet
//	chaos       a program that mixes faults, and checks what it saw
package e2e
