package agreement

import (
	"fmt"
	"slices"
	"strings"

	"qpacer/devicesim"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// This file resolves QPs the slow and obvious way. It shares no code with package policy.

func matches(selector string, labels map[string]string) bool {
	if key, value, negated := strings.Cut(selector, "!="); negated {
		return labels[key] != value
	}
	key, value, _ := strings.Cut(selector, "=")
	return selector == "" || labels[key] == value
}

// beats reports whether a takes precedence over b: by priority, then by the lower rate, then by name.
func beats(a, b wire.Policy) bool {
	if a.Priority != b.Priority {
		return a.Priority > b.Priority
	}
	if a.Rate != b.Rate {
		return b.Rate == policy.Unlimited || a.Rate != policy.Unlimited && *a.RateKbps < *b.RateKbps
	}
	return a.Name < b.Name
}

// contenders returns the cap that wins a QP and the first of its budgets, either of which may be nil, and the names of all policies that match it.
func (s *state) contenders(qp devicesim.QP) (limit, budget *wire.Policy, matching []string) {
	device := s.devices[qp.Host+"/"+qp.Device]
	deviceLabels := map[string]string{"host": qp.Host, "driver": string(device.Driver), "model": string(device.Model), "rack": s.racks[qp.Host]}
	qpLabels := map[string]string{"type": string(qp.Type), "tenant": qp.Labels.Labels()["tenant"]}
	for _, p := range s.policies {
		if !matches(p.DeviceSelector, deviceLabels) || !matches(p.QPSelector, qpLabels) {
			continue
		}
		matching = append(matching, p.Name)
		winner := &limit
		if p.Scope != policy.ScopeQP {
			winner = &budget
		}
		if *winner == nil || beats(p, **winner) {
			*winner = &p
		}
	}
	return limit, budget, matching
}

// wanted is the rate that a cap should put on a QP, or else why it cannot.
func wanted(p *wire.Policy, device wire.Device, qp devicesim.QP) (rdma.Kbps, policy.Reason) {
	limit := device.Capabilities.RateLimit
	rate := *p.RateKbps
	switch {
	case !limit.Supported:
		return 0, policy.NoRateLimitSupport
	case !slices.Contains(limit.QPTypes, qp.Type):
		return 0, policy.QPType
	case qp.Kernel:
		return 0, policy.KernelOwned
	case p.MaxBurstBytes > 0 && !*limit.Burst:
		return 0, policy.BurstUnsupported
	case rate < limit.MinKbps && !p.Clamp:
		return 0, policy.BelowMin
	case rate > limit.MaxKbps && !p.Clamp:
		return 0, policy.AboveMax
	}
	return min(max(rate, limit.MinKbps), limit.MaxKbps), ""
}

// judge compares what is reported of a QP with what its device holds, and with what it should.
func (s *state) judge(truth devicesim.QP, shaper policy.Shaper) error {
	device := s.devices[truth.Host+"/"+truth.Device]
	held := rdma.Kbps(truth.RateKbps)
	limit, budget, _ := s.contenders(truth)
	exemptFromBudget := budget != nil && limit != nil && limit.Rate == policy.Unlimited && limit.Priority > budget.Priority
	inBudget := budget != nil && !exemptFromBudget
	switch {
	case shaper.AppliedKbps != held:
		return fmt.Errorf("the device holds %d kbps", held)
	case shaper.Status == policy.Enforced && held == 0:
		return fmt.Errorf("it is called enforced, and has no limit")
	case inBudget || shaper.Budget != "":
		return judgeMember(limit, device, truth, shaper)
	case limit == nil:
		return judgeFree(policy.Unmanaged, "", device, truth, shaper)
	case limit.Rate == policy.Unlimited:
		return judgeFree(policy.Exempt, limit.Name, device, truth, shaper)
	case shaper.Policy != limit.Name || shaper.RequestedKbps != *limit.RateKbps:
		return fmt.Errorf("the winner is %s", limit.Name)
	}
	return s.judgeCapped(limit, device, truth, shaper)
}

// judgeCapped checks a QP that a cap has won, and that is in no budget.
func (s *state) judgeCapped(limit *wire.Policy, device wire.Device, truth devicesim.QP, shaper policy.Shaper) error {
	held := rdma.Kbps(truth.RateKbps)
	rate, refusal := wanted(limit, device, truth)
	if own := shaper.ApplicationKbps; own != 0 && own < rate {
		rate = own
	}
	wrongBurst := shaper.Reason != policy.ApplicationLower && truth.MaxBurstBytes != limit.MaxBurstBytes
	switch {
	case refusal != "" && (shaper.Reason != refusal || !shaper.Status.Refused()):
		return fmt.Errorf("it should be refused as %s", refusal)
	case refusal != "":
	case shaper.Status == policy.Enforced && (held != rate || wrongBurst):
		return fmt.Errorf("it should have %d kbps and a burst of %d", rate, limit.MaxBurstBytes)
	case shaper.Status == policy.Pending && settable(device, truth):
		return fmt.Errorf("it is pending in %s", truth.State)
	case shaper.Reason == policy.NoShaper && s.slotsUsed(truth) < int(*device.Capabilities.RateLimit.Slots):
		return fmt.Errorf("only %d shapers are in use", s.slotsUsed(truth))
	case shaper.Reason == policy.RateTableFull && s.slotsUsed(truth) < int(*device.Capabilities.RateLimit.Slots)-1:
		return fmt.Errorf("only %d table entries are in use", s.slotsUsed(truth))
	case !slices.Contains([]policy.Reason{"", policy.Clamped, policy.ApplicationLower, policy.QPState, policy.NoShaper, policy.RateTableFull}, shaper.Reason):
		return fmt.Errorf("the device can enforce %s", limit.Name)
	}
	return nil
}

// settable reports whether a QP is in a state in which its driver takes a rate.
func settable(device wire.Device, qp devicesim.QP) bool {
	return qp.State == rdma.RTS || qp.State == rdma.RTR && device.Driver == rdma.BnxtRe
}

// judgeFree checks a QP that no policy limits.
func judgeFree(status policy.Status, name string, device wire.Device, truth devicesim.QP, shaper policy.Shaper) error {
	held := rdma.Kbps(truth.RateKbps)
	lifted := device.Driver == rdma.BnxtRe && held == device.Capabilities.RateLimit.MaxKbps && shaper.Reason == policy.LiftedToMax
	switch {
	case shaper.Policy != name:
		return fmt.Errorf("the winner is %q", name)
	case !settable(device, truth) || shaper.Reason == policy.RateTableFull:
	case shaper.Status != status:
		return fmt.Errorf("it should be %s", status)
	case held != 0 && held != shaper.ApplicationKbps && !lifted:
		return fmt.Errorf("its limit was not lifted")
	}
	return nil
}

// judgeMember checks that a budget's QP keeps to its own cap. state.check adds up the shares.
func judgeMember(limit *wire.Policy, device wire.Device, truth devicesim.QP, shaper policy.Shaper) error {
	if limit == nil || limit.Rate == policy.Unlimited || shaper.Status != policy.Enforced {
		return nil
	}
	if rate, refusal := wanted(limit, device, truth); refusal != "" || rdma.Kbps(truth.RateKbps) > rate {
		return fmt.Errorf("it is called enforced, but its cap %s is %d kbps %s", limit.Name, rate, refusal)
	}
	return nil
}

// slotsUsed counts the slots in use on a QP's device. On bnxt_re each limited QP takes one, and on mlx5 each distinct limit.
func (s *state) slotsUsed(on devicesim.QP) int {
	shapers := 0
	entries := map[[2]uint32]bool{}
	for _, qp := range s.truth {
		if qp.Host == on.Host && qp.Device == on.Device && qp.RateKbps != 0 {
			shapers++
			entries[[2]uint32{qp.RateKbps, qp.MaxBurstBytes}] = true
		}
	}
	if s.devices[on.Host+"/"+on.Device].Driver == rdma.BnxtRe {
		return shapers
	}
	return len(entries)
}
