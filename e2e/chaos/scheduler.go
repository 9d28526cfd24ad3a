package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"qpacer/devicesim"
)

const (
	jobInterval = 100 * time.Millisecond
	// maxJobs keeps most of the crowd's budgets without a QP, and the fleet within one page of the simulator's list.
	maxJobs = 12
	// longJobs is how many start on every host at once.
	longJobs = 5
)

// job is a QP or two of one tenant on each of some hosts.
type job []devicesim.QP

// scheduler starts and ends the crowd's jobs. It needs no server, so
// jobs also start where only a host's reserve can hold them.
type scheduler struct {
	*run
	// turn guards the rest. Take it after simulatorUp.
	turn   sync.Mutex
	random *rand.Rand
	// hosts are those on which it may start a job.
	hosts []string
	// short jobs end at random, and long ones at the next moveTo. A reboot of the hosts ends both.
	short, long []job
	// reboots is how many reboots it has allowed for.
	reboots int
}

// work runs one piece of the scheduler's work, while the simulator is up.
func (s *scheduler) work(do func() error) error {
	s.simulatorUp.RLock()
	defer s.simulatorUp.RUnlock()
	s.turn.Lock()
	defer s.turn.Unlock()
	if s.reboots != len(s.Reboots) {
		s.short = nil
		s.long = nil
		s.reboots = len(s.Reboots)
	}
	return do()
}

func (s *scheduler) step(ctx context.Context) error {
	return s.work(func() error {
		// The more jobs run, the likelier an end is. At maxJobs it is certain.
		if i := s.random.IntN(maxJobs); i < len(s.short) {
			ending := s.short[i]
			s.short = slices.Delete(s.short, i, i+1)
			return s.end(ctx, ending)
		}
		s.random.Shuffle(len(s.hosts), func(i, j int) { s.hosts[i], s.hosts[j] = s.hosts[j], s.hosts[i] })
		size := pick(s.random, 1, 1, 2, len(s.hosts))
		t := pick(s.random, pick(s.random, crowd, residents)...)
		started, err := s.start(ctx, t, s.hosts[:size])
		s.short = append(s.short, started)
		return err
	})
}

func (s *scheduler) start(ctx context.Context, t tenant, hosts []string) (started job, err error) {
	c := pick(s.random, cards...)
	spec := t.qp(c)
	if s.random.IntN(3) == 0 {
		spec = underPacer(spec)
		hosts = slices.Repeat(hosts, 2) // so that two QPs share a shaper
	}
	for _, host := range hosts {
		qp, err := s.simulator.Create(ctx, host, c.name, spec)
		if err != nil {
			return nil, err
		}
		started = append(started, qp)
	}
	return started, s.snapshot(ctx) // at once, before a rebalance can mend a sum
}

func (s *scheduler) end(ctx context.Context, jobs ...job) error {
	for _, qp := range slices.Concat(jobs...) {
		if err := s.simulator.Destroy(ctx, qp); err != nil {
			return err
		}
	}
	return nil
}

// moveTo ends every job, and starts later ones on these hosts.
func (s *scheduler) moveTo(ctx context.Context, hosts []string) error {
	return s.work(func() error {
		ending := slices.Concat(s.short, s.long)
		s.short = nil
		s.long = nil
		s.hosts = hosts
		return s.end(ctx, ending...)
	})
}

// startEverywhere gives some residents a long job on every host. The hosts that are cut off then use all their reserves,
// and the others take all that the servers believe to be left, so a reserve that nobody is charged for shows in the sum.
func (s *scheduler) startEverywhere(ctx context.Context) error {
	return s.work(func() error {
		for _, i := range s.random.Perm(len(residents))[:longJobs] {
			started, err := s.start(ctx, residents[i], s.hosts)
			if err != nil {
				return err
			}
			s.long = append(s.long, started)
		}
		return nil
	})
}
