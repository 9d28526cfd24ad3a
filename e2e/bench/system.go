package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"qpacer/client"
	"qpacer/control/auth"
	"qpacer/e2e/await"
	"qpacer/e2e/rig"
	"qpacer/internal/plumbing/postgres"
	"qpacer/policy"
	"qpacer/wire"
)

// defaultInterval is how often hosts report unless they are told otherwise.
const defaultInterval = 10 * time.Second

// confirmed makes a write wait until the hosts have confirmed it.
var confirmed = client.Options{Wait: 2 * time.Minute}

// system is PostgreSQL, a server or two, and simulators.
type system struct {
	rig      rig.Rig
	database *postgres.Server
	server   *rig.Node
	// second is nil unless there are two servers. Requests go to the first.
	second *rig.Node
	sims   []*rig.Node
	api    *client.Client
	// sim is a client of the first simulator.
	sim rig.Simulator
	// profiles is as in settings.
	profiles string
}

// withSystem runs measure on a fleet of so many hosts, with a simulator for each file.
func withSystem(ctx context.Context, s settings, hosts int, interval time.Duration, fleets []string, measure func(*system) error) (err error) {
	log.Printf("starting %d hosts", hosts)
	dir, err := os.MkdirTemp("", "qpacer-bench-")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w (the logs are in %s)", err, dir)
		} else {
			err = os.RemoveAll(dir)
		}
	}()

	sys := &system{rig: rig.Rig{Binary: s.binary, Dir: dir, Token: auth.NewSecret()}, profiles: s.profiles}
	sys.database, err = postgres.Start(ctx, filepath.Join(dir, "database"))
	if err != nil {
		return err
	}
	defer sys.database.Stop() //nolint:errcheck // Its data is about to be removed.

	sys.server, err = sys.rig.Serve(ctx, "server", sys.database.URL(), s.serveFlags...)
	if err != nil {
		return err
	}
	defer sys.server.Kill()
	urls := []string{sys.server.URL}
	if s.twoReplicas {
		sys.second, err = sys.rig.Serve(ctx, "second", sys.database.URL(), s.serveFlags...)
		if err != nil {
			return err
		}
		defer sys.second.Kill()
		urls = append(urls, sys.second.URL)
	}

	for i, fleet := range fleets {
		sim, err := sys.rig.Sim(ctx, fmt.Sprint("sim", i), fleet, urls, "--report-interval", interval.String())
		if err != nil {
			return err
		}
		defer sim.Kill()
		sys.sims = append(sys.sims, sim)
	}

	httpClient := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	sys.api = client.New([]string{sys.server.URL}, sys.rig.Token, httpClient)
	sys.sim = rig.Simulator{URL: sys.sims[0].URL, Token: sys.rig.Token, HTTP: httpClient}

	if err := sys.awaitHosts(ctx, hosts); err != nil {
		return err
	}
	if err := sys.awaitReports(ctx); err != nil {
		return err
	}
	return measure(sys)
}

// awaitHosts returns once so many hosts are connected.
func (sys *system) awaitHosts(ctx context.Context, hosts int) error {
	return await.Poll(ctx, 100*time.Millisecond, func() error {
		fleet, err := sys.api.Fleet(ctx)
		if err == nil && (fleet.HostsConnected < hosts || fleet.Devices < hosts) {
			return fmt.Errorf("%d hosts are connected", fleet.HostsConnected)
		}
		return err
	})
}

// enforce times a policy from its PUT to the answer that says that it is enforced, on at least so many QPs.
func (sys *system) enforce(ctx context.Context, spec policy.Spec, qps int) (time.Duration, error) {
	started := time.Now()
	answer, err := sys.api.PutPolicy(ctx, wire.Policy{Spec: spec}, confirmed)
	took := time.Since(started)
	if err != nil {
		return took, err
	}
	status := *answer.Status
	covered := status.QPs.Enforced + status.QPs.Exempt
	if status.State != policy.StateEnforced || covered < qps {
		return took, fmt.Errorf("policy %s should be enforced on %d QPs, but its status is %+v", spec.Name, qps, status)
	}
	return took, nil
}

// awaitEnforced is enforce for QPs that the server may not have heard of yet.
func (sys *system) awaitEnforced(ctx context.Context, spec policy.Spec, qps int) error {
	ctx, cancel := context.WithTimeout(ctx, confirmed.Wait)
	defer cancel()
	return await.Poll(ctx, 100*time.Millisecond, func() error {
		_, err := sys.enforce(ctx, spec, qps)
		return err
	})
}

// readUsage asks for the usage by tenant, which adds up the whole fleet.
func (sys *system) readUsage(ctx context.Context) error {
	_, err := sys.api.Usage(ctx, "tenant", client.Filter{}, client.Page{})
	return err
}

// metric scrapes the server, and returns the value of one series.
func (sys *system) metric(ctx context.Context, query, name string) (float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, sys.server.URL+"/metrics"+query, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+sys.rig.Token)
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer answer.Body.Close()
	value := "absent"
	for lines := bufio.NewScanner(answer.Body); lines.Scan(); {
		if text, found := strings.CutPrefix(lines.Text(), name+" "); found {
			value = text
		}
	}
	return strconv.ParseFloat(value, 64)
}

// queryNumber runs SQL that returns one number.
func (sys *system) queryNumber(ctx context.Context, query string) (n int64, err error) {
	conn, err := pgx.Connect(ctx, sys.database.URL())
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	err = conn.QueryRow(ctx, query).Scan(&n)
	return n, err
}

// awaitReports returns once each host's first report is stored.
func (sys *system) awaitReports(ctx context.Context) error {
	return await.Poll(ctx, 100*time.Millisecond, func() error {
		silent, err := sys.queryNumber(ctx, `SELECT count(*) FROM hosts WHERE digest IS NULL`)
		if err == nil && silent > 0 {
			err = fmt.Errorf("%d hosts have yet to report", silent)
		}
		return err
	})
}

// streamsOpened counts the streams that all hosts have opened so far. A host that loses its lease opens a new stream.
func (sys *system) streamsOpened(ctx context.Context) (int64, error) {
	return sys.queryNumber(ctx, `SELECT sum(attempt)::bigint FROM hosts`)
}

// databaseBytes leaves out the partitions of the history, which grow until the retention ends.
func (sys *system) databaseBytes(ctx context.Context) (int64, error) {
	return sys.queryNumber(ctx, `SELECT pg_database_size(current_database()) - (SELECT coalesce(sum(pg_total_relation_size(inhrelid)), 0)::bigint FROM pg_inherits)`)
}

// cpuUse is how many cores the first server and PostgreSQL kept busy over some time.
type cpuUse struct{ server, database float64 }

func (c cpuUse) total() float64 { return c.server + c.database }

// watchCPU returns a function that tells the use since this call.
func (sys *system) watchCPU() func() cpuUse {
	started := time.Now()
	serverBefore := cpuTime(sys.server.PID())
	databaseBefore := cpuTime(sys.database.PID())
	return func() cpuUse {
		elapsed := time.Since(started).Seconds()
		server := cpuTime(sys.server.PID()) - serverBefore
		database := cpuTime(sys.database.PID()) - databaseBefore
		return cpuUse{server: server.Seconds() / elapsed, database: database.Seconds() / elapsed}
	}
}

// steadyCPU measures the use over a time in which no request is made.
func (sys *system) steadyCPU(ctx context.Context, over time.Duration) (cpuUse, error) {
	usedSince := sys.watchCPU()
	err := idle(ctx, over)
	return usedSince(), err
}
