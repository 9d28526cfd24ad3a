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
)

// scheduler starts and ends the crowd's jobs. A job has a QP or two on each of some hosts. It needs no server, so
// jobs also start where only a host's reserve can hold them.
type scheduler struct {
	*run
	// turn guards the rest. Take it after simulatorUp.
	turn   sync.Mutex
	random *rand.Rand
	// hosts are those on which it may start a job.
	hosts []string
	// jobs are those that it has started since the hosts last rebooted.
	jobs [][]devicesim.QP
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
		s.jobs = nil
		s.reboots = len(s.Reboots)
	}
	return do()
}

func (s *scheduler) step(ctx context.Context) error {
	return s.work(func() error {
		// The more jobs run, the likelier an end is. At maxJobs it is certain.
		if i := s.random.IntN(maxJobs); i < len(s.jobs) {
			return s.end(ctx, i)
		}
		s.random.Shuffle(len(s.hosts), func(i, j int) { s.hosts[i], s.hosts[j] = s.hosts[j], s.hosts[i] })
		size := pick(s.random, 1, 1, 2, len(s.hosts))
		t := pick(s.random, pick(s.random, crowd, residents)...)
		return s.start(ctx, t, s.hosts[:size])
	})
}

func (s *scheduler) start(ctx context.Context, t tenant, hosts []string) error {
	c := pick(s.random, cards...)
	spec := t.qp(c)
	if s.random.IntN(3) == 0 {
		spec = underPacer(spec)
		hosts = slices.Repeat(hosts, 2) // so that two QPs share a shaper
	}
	var job []devicesim.QP
	for _, host := range hosts {
		qp, err := s.simulator.Create(ctx, host, c.name, spec)
		if err != nil {
			return err
		}
		job = append(job, qp)
	}
	s.jobs = append(s.jobs, job)
	return s.snapshot(ctx) // at once, before a rebalance can mend a sum
}

func (s *scheduler) end(ctx context.Context, i int) error {
	job := s.jobs[i]
	s.jobs = slices.Delete(s.jobs, i, i+1)
	for _, qp := range job {
		if err := s.simulator.Destroy(ctx, qp); err != nil {
			return err
		}
	}
	return nil
}

// moveTo ends every job, and starts later ones on these hosts.
func (s *scheduler) moveTo(ctx context.Context, hosts []string) error {
	return s.work(func() error {
		s.hosts = hosts
		for len(s.jobs) > 0 {
			if err := s.end(ctx, 0); err != nil {
				return err
			}
		}
		return nil
	})
}

// startEverywhere starts jobs of some residents on every host, so that all of their budgets' reserves are used at once.
func (s *scheduler) startEverywhere(ctx context.Context) error {
	return s.work(func() error {
		for _, i := range s.random.Perm(len(residents))[:maxJobs/2] {
			if err := s.start(ctx, residents[i], s.hosts); err != nil {
				return err
			}
		}
		return nil
	})
}
