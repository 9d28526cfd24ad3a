package main

import (
	"context"
	"math/rand/v2"
	"slices"

	"qpacer/devicesim"
)

// application opens and closes QPs, and moves the budgets' demand about.
type application struct {
	*run
	random *rand.Rand
	// opened are the QPs that it has made since the hosts last rebooted.
	opened []devicesim.QP
	// reboots is how many reboots it has allowed for.
	reboots int
}

func (a *application) step(ctx context.Context) error {
	a.simulatorUp.RLock()
	defer a.simulatorUp.RUnlock()
	if a.reboots != len(a.Reboots) {
		a.opened = nil
		a.reboots = len(a.Reboots)
	}

	if a.random.IntN(2) == 0 {
		return a.changeDemand(ctx)
	}
	// The more QPs are open, the likelier a close is. At maxChurned it is certain.
	if i := a.random.IntN(maxChurned); i < len(a.opened) {
		return a.closeQP(ctx, i)
	}
	return a.openQP(ctx)
}

func (a *application) closeQP(ctx context.Context, i int) error {
	closing := a.opened[i]
	a.opened = slices.Delete(a.opened, i, i+1)
	// The QP's count of bytes goes with it, so that is read first.
	if err := a.snapshot(ctx); err != nil {
		return err
	}
	return a.simulator.Destroy(ctx, closing)
}

func (a *application) openQP(ctx context.Context) error {
	host := a.random.IntN(hostCount)
	c := pick(a.random, cards...)
	t := pick(a.random, tenants...)
	if !t.runsOn(host) {
		return nil
	}
	team := pick(a.random, teams...)
	spec := pick(a.random, t.qp(c), t.qp(c), teamQP(team, c))
	if a.random.IntN(3) == 0 {
		spec = underPacer(spec)
	}
	qp, err := a.simulator.Create(ctx, hostName(host), c.name, spec)
	a.opened = append(a.opened, qp)
	return err
}

// changeDemand gives other traffic to one QP that draws on a budget.
func (a *application) changeDemand(ctx context.Context) error {
	ofBudget := tenantLabel + "=" + pick(a.random, budgets...).name
	ofTeam := teamLabel + "=" + pick(a.random, teams...)
	members, err := a.simulator.QPs(ctx, pick(a.random, ofBudget, ofTeam))
	if err != nil {
		return err
	}
	traffic := pick(a.random, nil, &devicesim.Traffic{Rate: "200Mbps"}, &devicesim.Traffic{Rate: "2Gbps"}, &devicesim.Traffic{Rate: "40Gbps"}, inTurn, inSteps)
	return a.simulator.SetTraffic(ctx, pick(a.random, members...), traffic)
}
