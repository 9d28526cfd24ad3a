package main

import (
	"context"

	"qpacer/e2e/rig"
)

func databaseLink(r *run, server int) []*rig.Proxy { return []*rig.Proxy{r.toDatabase[server]} }
func hostLinks(r *run, host int) []*rig.Proxy      { return r.toServers[host][:] }
func oneHostLink(r *run, host int) []*rig.Proxy {
	return []*rig.Proxy{r.toServers[host][host%replicas]}
}

// breakLinks returns a fault that breaks some of a target's links in one way.
func breakLinks(linksOf func(r *run, target int) []*rig.Proxy, breakOne func(*rig.Proxy)) injector {
	return func(_ context.Context, r *run, target int, hold func()) error {
		whileBroken(linksOf(r, target), breakOne, hold)
		return nil
	}
}

// whileCutOff runs something while a host can reach no server.
func (r *run) whileCutOff(host int, meanwhile func()) {
	whileBroken(hostLinks(r, host), (*rig.Proxy).Cut, meanwhile)
}

func whileBroken(links []*rig.Proxy, breakOne func(*rig.Proxy), meanwhile func()) {
	for _, link := range links {
		breakOne(link)
	}
	meanwhile()
	for _, link := range links {
		link.Pass()
	}
}
