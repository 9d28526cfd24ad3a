package history

import (
	"fmt"
	"slices"
	"strings"

	"qpacer/policy"
	"qpacer/rdma"
)

// Pool is some of the nested QPs, whose limits must always add up to no more than a rate. Pools overlap.
// Their budgets are renamed, and their rates never change.
type Pool struct {
	Name    string
	Kbps    rdma.Kbps
	Devices []string
	// Team is "" for a pool of every team's QPs.
	Team string
}

// Drain is from when a host was put in maintenance until, after it was taken out, no budget reported
// overcommit. Meanwhile its part of a fleet pool may have gone to the others.
type Drain struct {
	Span
	Host string
}

func (d Drain) covers(qp QP) bool { return strings.HasPrefix(qp.Device, d.Host+"/") }

// undrained leaves out the QPs of hosts that may have been in maintenance during a span.
func (h *History) undrained(qps []QP, during Span) []QP {
	return slices.DeleteFunc(slices.Clone(qps), func(qp QP) bool {
		return slices.ContainsFunc(h.Drains, func(d Drain) bool { return d.overlaps(during) && d.covers(qp) })
	})
}

// unpromised reports whether the last answer that called a QP's policy enforced may have left out its
// host, for being away in maintenance.
func (h *History) unpromised(qp QP, line *timeline, during Span) bool {
	promised := line.answeredBy(during.From)
	return promised > 0 && slices.ContainsFunc(h.Drains, func(d Drain) bool {
		return d.covers(qp) && d.From <= during.To && line.promises[promised-1].asked <= d.To
	})
}

func (p Pool) addUp(qps []QP, devices map[string]Range) (s sum) {
	for _, qp := range qps {
		if slices.Contains(p.Devices, qp.Device) && (p.Team == "" || p.Team == qp.Policy) {
			s.add(qp, devices)
		}
	}
	return s
}

// pools checks every pool's sum in every snapshot.
func (h *History) pools() Result {
	result := Result{Check: Pools}
	var tight, overcommitted int
	for _, snapshot := range h.Snapshots {
		undrained := h.undrained(snapshot.Nested, snapshot.Span)
		for _, pool := range h.Pools {
			limits := pool.addUp(undrained, h.Devices)
			if len(pool.Devices) == 1 {
				limits = pool.addUp(snapshot.Nested, h.Devices) // maintenance frees nothing of a device's pool
			}
			result.Examined++
			switch {
			case limits.all-limits.minimums > pool.Kbps:
				result.violated("the limits of %s added up to %s at %s, above its %s", pool.Name, limits.all, snapshot.Span, pool.Kbps)
			case limits.all > pool.Kbps:
				overcommitted++
			case limits.all >= pool.Kbps*99/100:
				tight++
			}
		}
	}
	result.Summary = fmt.Sprintf("%d sums of %d overlapping pools, through %d renames and %d drains; %d within 1%% of the rate, %d over it by minimums only",
		result.Examined, len(h.Pools), h.Renames, len(h.Drains), tight, overcommitted)
	return result
}

// checkNested wants the nested budgets enforced and handed out, which shows that no charge was left behind.
func (e End) checkNested(devices map[string]Range) (problems []string) {
	for _, pool := range e.Full {
		if limits := pool.addUp(e.Nested, devices); limits.all > pool.Kbps || limits.all < pool.Kbps*handedOutPercent/100 {
			problems = append(problems, fmt.Sprintf("the limits of %s add up to %s of its %s", pool.Name, limits.all, pool.Kbps))
		}
	}
	for _, replica := range e.Replicas {
		for _, p := range replica.Nested {
			if p.Status.State != policy.StateEnforced {
				problems = append(problems, fmt.Sprintf("%s is %s, with QPs %+v and hosts %+v", p.Name, p.Status.State, p.Status.QPs, p.Status.Hosts))
			}
		}
	}
	return problems
}
