package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"qpacer/client"
	"qpacer/e2e/rig"
	"qpacer/policy"
	"qpacer/wire"
)

// Guests are hosts that join the fleet for a while, and are then forgotten. They have no rack, so of the policies in
// the history only the crowd's select them. Between visits they run on, with no QP and no link to a server.
const (
	// guestCount takes the number of hosts past two powers of two, as a host's reserve depends on that number.
	guestCount = 5
	guestLabel = "guest"
)

// guestBudget selects the guests and none of their QPs. It is no part of the history.
var guestBudget = wire.Policy{Spec: policy.Spec{
	Name: "guest-budget", DeviceSelector: guestLabel, QPSelector: guestLabel, Scope: policy.ScopeFleet, Rate: "1Gbps",
}}

func guestNames() (names []string) {
	for i := range guestCount {
		names = append(names, fmt.Sprintf("guest-%d", i+1))
	}
	return names
}

// hostGuests has the guests join, run jobs and be forgotten, all while one host is cut off. That host keeps the reserves
// that it was given in the smaller fleet.
func hostGuests(ctx context.Context, r *run, host int, hold func()) (err error) {
	defer r.partLocks.lock(theGuests, 0)()
	// Guests come back with the reserves that they had when they were forgotten, which others have been given since. As a rule
	// the server takes those away. While it catches up with a restore it believes them instead, and reports an overcommit.
	if err := r.retry(ctx, checkNothingIsFrozen); err != nil {
		return err
	}
	r.whileCutOff(host, func() { err = r.visit(ctx, hold) })
	return err
}

func (r *run) visit(ctx context.Context, hold func()) error {
	if err := r.admitGuests(ctx); err != nil {
		return fmt.Errorf("admit the guests: %w", err)
	}
	if err := r.scheduler.moveTo(ctx, slices.Concat(hostNames(), guestNames())); err != nil {
		return err
	}
	hold()

	// Once they are cut off too, no server hears of the QPs that use their reserves.
	r.setGuestLinks((*rig.Proxy).Cut)
	if err := r.retry(ctx, checkGuestsAreAway); err != nil {
		return err
	}
	if err := r.scheduler.startEverywhere(ctx); err != nil {
		return err
	}
	hold()

	// Forgetting a host gives its grants to the others, so its jobs must have ended.
	if err := r.scheduler.moveTo(ctx, hostNames()); err != nil {
		return err
	}
	return r.forgetGuests(ctx)
}

func (c *cluster) setGuestLinks(set func(*rig.Proxy)) {
	for _, link := range c.guestLinks {
		set(link)
	}
}

// admitGuests returns once all that has been promised of the crowd's budgets binds the guests too.
func (r *run) admitGuests(ctx context.Context) error {
	r.setGuestLinks((*rig.Proxy).Pass)
	err := r.retry(ctx, func(ctx context.Context, c *client.Client) error {
		devices, err := c.Devices(ctx, guestLabel, client.Page{})
		if err == nil && len(devices.Items) < guestCount*len(cards) {
			err = fmt.Errorf("only %d devices have been reported", len(devices.Items))
		}
		return err
	})
	if err != nil {
		return err
	}

	// A budget's status waits until its hosts' grants have been issued anew. A host that then confirms a second write has
	// those grants, and all earlier policies. The writes are flushed, so no crash can lose the guests afterwards.
	if err := r.retry(ctx, rewriteGuestBudget); err != nil {
		return err
	}
	return r.retry(ctx, rewriteGuestBudget)
}

// rewriteGuestBudget fails unless all guests confirm the write.
func rewriteGuestBudget(ctx context.Context, c *client.Client) error {
	changed := guestBudget
	changed.Description = rand.Text()
	written, err := c.PutPolicy(ctx, changed, client.Options{Wait: longWait})
	if err == nil && written.Status.Hosts.Acknowledged < guestCount {
		err = fmt.Errorf("not all have confirmed: %+v", written.Status.Hosts)
	}
	return err
}

// checkNothingIsFrozen asks about a budget that selects every host, and is never deleted.
func checkNothingIsFrozen(ctx context.Context, c *client.Client) error {
	p, err := c.Policy(ctx, crowd[crowdSize-1].name, 0)
	if err == nil && p.Status.Hosts.Waiting+p.Status.FrozenByHosts > 0 {
		err = fmt.Errorf("some hosts have yet to be accounted for: %+v", p.Status.Hosts)
	}
	return err
}

func checkGuestsAreAway(ctx context.Context, c *client.Client) error {
	devices, err := c.Devices(ctx, guestLabel, client.Page{})
	if slices.ContainsFunc(devices.Items, func(d wire.Device) bool { return d.Connected }) {
		return errors.New("a guest is still connected")
	}
	return err
}

func (r *run) forgetGuests(ctx context.Context) error {
	return r.retry(ctx, func(ctx context.Context, c *client.Client) (err error) {
		for _, name := range guestNames() {
			err = errors.Join(err, unlessNotFound(c.DeleteHost(ctx, name)))
		}
		return err
	})
}
