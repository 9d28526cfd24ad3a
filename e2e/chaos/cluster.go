package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"qpacer/client"
	"qpacer/e2e/rig"
	"qpacer/internal/stream"
)

const (
	startTimeout = time.Minute
	// reportInterval is short, so that budgets are rebalanced many times between two faults.
	reportInterval = "200ms"
)

// cluster is the system under test. One simulator runs every host, so that a snapshot covers them all.
//
//	hosts -> router -> a proxy for each host and server -> servers -> a proxy each -> PostgreSQL
type cluster struct {
	clocks        clocks
	database      *database
	toDatabase    [replicas]*rig.Proxy
	servers       [replicas]*rig.Node
	clients       [replicas]*client.Client
	toServers     [hostCount][replicas]*rig.Proxy
	simulator     rig.Simulator
	simulatorNode *rig.Node
	// guestLinks has a proxy for each server, which all the guests share.
	guestLinks [replicas]*rig.Proxy
	// stateDir is where the agents keep their state.
	stateDir string
	// undo stops what has been started.
	undo []func() error
}

func startCluster(ctx context.Context, binary, dir string) (_ *cluster, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c := &cluster{stateDir: filepath.Join(dir, "agents")}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.stop())
		}
	}()

	c.clocks, err = newClocks()
	c.undo = append(c.undo, func() error { return os.RemoveAll(c.clocks.dir) })
	if err != nil {
		return nil, err
	}
	c.database, err = startDatabase(ctx, dir, c.clocks.inPostgreSQL())
	if err != nil {
		return nil, err
	}
	c.undo = append(c.undo, func() error { return c.database.Stop() }) // whichever is the primary by then

	launcher := rig.Rig{Binary: binary, Dir: dir, Token: rand.Text()}
	for i := range replicas {
		if err := c.startServer(ctx, launcher, i); err != nil {
			return nil, err
		}
	}
	return c, c.startHosts(ctx, launcher)
}

func (c *cluster) proxy(target string) (*rig.Proxy, error) {
	proxy, err := rig.NewProxy(target)
	if err == nil {
		c.undo = append(c.undo, func() error {
			proxy.Close()
			return nil
		})
	}
	return proxy, err
}

func (c *cluster) startServer(ctx context.Context, launcher rig.Rig, i int) (err error) {
	database := c.database.address
	launcher.Env = c.clocks.processes[i].env()
	c.toDatabase[i], err = c.proxy(database.Host)
	if err != nil {
		return err
	}
	database.Host = c.toDatabase[i].Address()
	c.servers[i], err = launcher.Serve(ctx, fmt.Sprintf("server-%d", i+1), database.String(), "--log-level", "debug")
	if err != nil {
		return err
	}
	c.undo = append(c.undo, c.servers[i].Stop)
	c.clients[i] = client.New([]string{c.servers[i].URL}, launcher.Token, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: writers}})
	return nil
}

func (c *cluster) startHosts(ctx context.Context, launcher rig.Rig) error {
	var urls []string
	for i, server := range c.servers {
		// The simulator gives all its hosts the same URLs, so the router tells them apart by path.
		routes := http.NewServeMux()
		for host := range hostCount {
			proxy, err := c.proxy(server.Address)
			if err != nil {
				return err
			}
			routes.Handle(stream.Path(hostName(host)), forwardTo(proxy))
			c.toServers[host][i] = proxy
		}
		guestLink, err := c.proxy(server.Address)
		if err != nil {
			return err
		}
		guestLink.Cut()
		for _, guest := range guestNames() {
			routes.Handle(stream.Path(guest), forwardTo(guestLink))
		}
		c.guestLinks[i] = guestLink

		router := httptest.NewServer(routes)
		c.undo = append(c.undo, func() error {
			router.Close()
			return nil
		})
		urls = append(urls, router.URL)
	}

	fleet, err := fleetFile()
	if err != nil {
		return err
	}
	launcher.Env = c.clocks.processes[replicas].env()
	simulator, err := launcher.Sim(ctx, "simulator", fleet, urls, "--report-interval", reportInterval, "--state-dir", c.stateDir, "--log-level", "debug")
	if err != nil {
		return err
	}
	c.undo = append(c.undo, simulator.Stop)
	c.simulatorNode = simulator
	c.simulator = rig.Simulator{URL: simulator.URL, Token: launcher.Token}
	return nil
}

func forwardTo(proxy *rig.Proxy) http.Handler {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: proxy.Address()})
	forward.ErrorLog = log.New(io.Discard, "", 0)
	return forward
}

func (c *cluster) stop() (err error) {
	for i := len(c.undo) - 1; i >= 0; i-- {
		err = errors.Join(err, c.undo[i]())
	}
	return err
}
