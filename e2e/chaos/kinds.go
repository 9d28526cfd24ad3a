package main

import (
	"context"
	"time"

	"qpacer/e2e/rig"
)

// slowLink is the delay each way on a link that is made slow.
const slowLink = 300 * time.Millisecond

// kind is a way to break a part.
type kind struct {
	name string
	part part
	// The fault outlasts the lease in the round longFrom, and every longEvery rounds from then on. With
	// longEvery 0 it never does.
	longFrom, longEvery int
	// opensRound is for a fault of many steps. It starts with its round, since at the end it would draw out the run.
	opensRound bool
	inject     injector
}

// injector breaks one part, calls hold, and mends the part. hold returns when the fault has lasted long
// enough, so a fault that is over at once does not call it. The target is locked throughout.
type injector func(ctx context.Context, r *run, target int, hold func()) error

const databaseClockSteps = "clock steps in PostgreSQL"

var kinds = []kind{
	{name: "hosts join and are forgotten while another is cut off", part: aHostLink, opensRound: true, inject: hostGuests},
	{name: "kill -9 of a server", part: aServer, longFrom: 2, longEvery: 7, inject: killServer},
	{name: "SIGSTOP of a server", part: aServer, longFrom: 1, longEvery: 5, inject: pauseServer},
	{name: "PostgreSQL restart", part: theDatabase, inject: restartDatabase},
	{name: "PostgreSQL crash", part: theDatabase, inject: crashDatabase},
	{name: "server to database: silent", part: aDatabaseLink, longFrom: 3, longEvery: 5, inject: breakLinks(databaseLink, (*rig.Proxy).Silence)},
	{name: "server to database: cut", part: aDatabaseLink, inject: breakLinks(databaseLink, (*rig.Proxy).Cut)},
	{name: "host to both servers: silent", part: aHostLink, longFrom: 0, longEvery: 3, inject: breakLinks(hostLinks, (*rig.Proxy).Silence)},
	{name: "host to both servers: cut", part: aHostLink, longFrom: 2, longEvery: 3, inject: breakLinks(hostLinks, (*rig.Proxy).Cut)},
	{name: "host to both servers: slow", part: aHostLink, inject: breakLinks(hostLinks, func(p *rig.Proxy) { p.Delay(slowLink) })},
	{name: "host to one server: silent", part: aHostLink, longFrom: 1, longEvery: 3, inject: breakLinks(oneHostLink, (*rig.Proxy).Silence)},
	{name: "budgets renamed while a host is cut off", part: aHostLink, inject: renameBudgets},
	{name: "maintenance of a host that is cut off", part: aHostLink, inject: drainHost},
	{name: "agent_restart", part: anAgent, inject: restartAgent},
	{name: "firmware_reset", part: aFirmware, inject: resetFirmware},
	{name: "command_timeout", part: aCommandQueue, inject: timeOutCommands},
	{name: "kill -9 of the simulator, which keeps its state", part: theSimulator, inject: killSimulator},
	{name: "kill -9 of the servers and the simulator, which loses its state", part: theSimulator, inject: killEverything},
	{name: "clock steps in a server or the hosts", part: aProcessClock, inject: stepProcessClock},
	{name: databaseClockSteps, part: theDatabaseClock, longFrom: 1, longEvery: 4, inject: stepDatabaseClock},
	{name: "PostgreSQL failover", part: theDatabase, inject: failOver},
	{name: "PostgreSQL restore", part: theDatabase, inject: restoreBackup},
	{name: "damaged reports", part: theStrayHost, inject: sendDamagedReports},
	{name: "PostgreSQL cannot write", part: theDatabase, longFrom: 2, longEvery: 4, inject: fillDisk},
	{name: "PostgreSQL cannot write, and the hosts lose their state", part: theSimulator, inject: rebootWithDiskFull},
	{name: "PostgreSQL loses its synchronous standby", part: theDatabase, longFrom: 3, longEvery: 5, inject: loseStandby},
	{name: "a tenant writes at its limits", part: theGreedyTenant, longFrom: 1, longEvery: 3, inject: writeGreedily},
}
