package main

import (
	"context"
	"fmt"
	"log"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

const (
	// wideRounds keeps the part to a few minutes.
	wideRounds = 3
	// smallHosts is the fewest that have every kind of hardware, and all that the features name.
	smallHosts = 100
)

// growth is how a feature's time may grow with the fleet.
type growth int

const (
	// flat is for a feature that is about one thing, or shows one page of things.
	flat growth = iota
	// linear is for one that must list or add up the whole fleet.
	linear
)

// most is how many times as long a feature may take on so many hosts as on smallHosts.
func (g growth) most(hosts int) float64 {
	const slack = 2
	if g == linear {
		return float64(hosts/smallHosts + slack)
	}
	return 1 + slack
}

// feature is one thing that a user does, in one way. Its text may have the placeholders of wideRun.fill.
type feature struct {
	way way
	// do is a request, a command line or a page's address, and shows is what the result must have.
	do, shows string
	growth    growth
	// asTenant does it with a tenant's token.
	asTenant bool
}

// way is the API, the CLI or the dashboard.
type way struct {
	name string
	// use does a feature once, and fails unless the result has what it should show.
	use func(*wideRun, context.Context, feature) error
}

func (f feature) name() string {
	name := fmt.Sprintf("%s: `%s`", f.way.name, f.do)
	if f.asTenant {
		name += ", as a tenant"
	}
	return name
}

// measureWide times every feature on a mixed cluster, and compares it with a small one.
func measureWide(ctx context.Context, s settings, results *table) error {
	only, err := regexp.Compile(s.features)
	if err != nil {
		return fmt.Errorf("-features: %w", err)
	}
	var chosen []feature
	for _, f := range allFeatures() {
		if only.MatchString(f.name()) {
			chosen = append(chosen, f)
		}
	}
	if len(chosen) == 0 {
		return fmt.Errorf("-features: %q matches none: e2e/bench/widefeatures.go lists them", s.features)
	}

	small, err := timeFeatures(ctx, s, smallHosts, chosen)
	if err != nil {
		return err
	}
	full, err := timeFeatures(ctx, s, s.hosts, chosen)
	if err != nil {
		return err
	}
	for i, f := range chosen {
		results.ratio(f.name(), full[i], fmt.Sprint(smallHosts, " hosts"), small[i], f.growth.most(s.hosts))
	}
	return nil
}

// timeFeatures returns a time for each feature, on a cluster of so many hosts.
func timeFeatures(ctx context.Context, s settings, hosts int, features []feature) (times []time.Duration, err error) {
	// Another seed than that of the part cluster, to which the product has been tuned.
	fleet := newCluster(hosts, ^s.seed)
	file, err := fleet.mixedFile()
	if err != nil {
		return nil, err
	}
	err = withSystem(ctx, s, hosts, defaultInterval, []string{file}, func(sys *system) error {
		run := &wideRun{settings: s, sys: sys, cluster: fleet}
		if err := run.prepare(ctx); err != nil {
			return err
		}
		// Real hosts have cores of their own. Without this, a read mostly waits for the simulator to leave one.
		if err := giveWay(sys.sims[0].PID()); err != nil {
			return err
		}
		defer run.closeBrowser()
		for _, f := range features {
			took, err := run.time(ctx, f)
			if err != nil {
				return fmt.Errorf("%s: %w", f.name(), err)
			}
			log.Printf("%s: %s", f.name(), formatTime(took))
			times = append(times, took)
		}
		return nil
	})
	return times, err
}

// giveWay lowers a process's priority. Linux keeps one for each thread, and a new thread takes its creator's.
func giveWay(pid int) error {
	const steps = 10
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		return err
	}
	for _, thread := range threads {
		stat, err := thread.Stat()
		if err == nil {
			err = syscall.Setpriority(syscall.PRIO_PROCESS, thread.PID, stat.Nice+steps)
		}
		if err != nil {
			return fmt.Errorf("lower the simulator's priority: %w", err)
		}
	}
	return nil
}

// wideRun is one cluster while its features are timed.
type wideRun struct {
	settings
	sys     *system
	cluster *cluster
	// host, device and qpn name a QP of the job j7, which is of the tenant t7.
	host, device string
	qpn          uint32
	tenantToken  string
	// tab is nil until a page is first opened.
	tab *tab
}

var notInFileNames = regexp.MustCompile(`\W+`)

// time returns the median of a few uses of a feature.
func (r *wideRun) time(ctx context.Context, f feature) (time.Duration, error) {
	if f.way.name == inDashboard.name {
		if err := r.signIn(ctx, r.tokenFor(f)); err != nil {
			return 0, err
		}
	} else {
		r.closeBrowser() // or its page would go on refreshing itself
	}
	profile := fmt.Sprintf("%d-%.80s", r.cluster.hosts, notInFileNames.ReplaceAllString(f.name(), "-"))
	return r.sys.profiled(ctx, profile, func() (time.Duration, error) {
		return median(min(r.rounds, wideRounds), func(round int) (time.Duration, error) {
			filled := f
			filled.do = r.fill(f.do, round)
			filled.shows = r.fill(f.shows, round)
			return timed(func() error { return f.way.use(r, ctx, filled) })
		})
	})
}

// fill replaces a feature's placeholders. {n} has two digits and differs in each round, so that each write changes something.
func (r *wideRun) fill(text string, round int) string {
	return strings.NewReplacer(
		"{host}", r.host,
		"{device}", r.device,
		"{qpn}", fmt.Sprint(r.qpn),
		"{n}", strconv.Itoa(10+round),
		"{parity}", strconv.Itoa(round%2),
	).Replace(text)
}

func (r *wideRun) tokenFor(f feature) string {
	if f.asTenant {
		return r.tenantToken
	}
	return r.sys.rig.Token
}
