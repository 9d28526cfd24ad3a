package history

import (
	"fmt"
	"slices"

	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// handedOutPercent is how much of a budget must be in force at rest. Less would mean that some host is
// still charged for what it no longer holds.
const handedOutPercent = 95

// End is the system at rest.
type End struct {
	// QPs and Nested are as the devices hold them.
	QPs, Nested []QP
	// Full are the pools of nested QPs that no other holds back.
	Full     []Pool
	Replicas []Replica
}

// Replica is what one server says.
type Replica struct {
	// Nested are the budgets of the nested QPs, which are not among QPs.
	Policies, Nested []wire.Policy
	QPs              []wire.QP
	Findings         []wire.Finding
}

// Check reports what keeps the system from having converged: every policy is enforced, the devices hold
// just what the policies say, and each replica reports just what the devices hold.
func (e End) Check(devices map[string]Range) Result {
	result := Result{Check: Converged}
	for i, replica := range e.Replicas {
		for _, problem := range slices.Concat(replica.checkStatus(e.QPs), replica.checkLimits(e.QPs, devices), replica.checkReports(e.QPs)) {
			result.violated("replica %d: %s", i+1, problem)
		}
		result.Examined += len(e.QPs)
	}
	result.Violations = append(result.Violations, e.checkNested(devices)...)
	result.Summary = fmt.Sprintf("%d QPs, on the devices and on each of %d replicas", len(e.QPs), len(e.Replicas))
	return result
}

// policy returns the zero Policy for one that does not exist.
func (r Replica) policy(name string) wire.Policy {
	if i := slices.IndexFunc(r.Policies, func(p wire.Policy) bool { return p.Name == name }); i >= 0 {
		return r.Policies[i]
	}
	return wire.Policy{}
}

// checkStatus wants each policy enforced on all its QPs, or idle if it has none, and no finding left.
func (r Replica) checkStatus(qps []QP) (problems []string) {
	counts := map[string]int{}
	for _, qp := range qps {
		counts[qp.Policy]++
	}
	for _, p := range r.Policies {
		want := policy.StateEnforced
		if counts[p.Name] == 0 {
			want = policy.StateIdle
		}
		if p.Status.State != want || p.Status.QPs.Enforced != counts[p.Name] {
			problems = append(problems, fmt.Sprintf("%s is %s, with %d of %d QPs enforced and hosts %+v",
				p.Name, p.Status.State, p.Status.QPs.Enforced, counts[p.Name], p.Status.Hosts))
		}
	}
	for _, finding := range r.Findings {
		// A reset stays up for an hour, and jobs that rest may leave their budget half unused.
		if finding.Code != wire.DeviceReset && finding.Code != wire.BudgetUnderused {
			problems = append(problems, fmt.Sprintf("%s is still raised for %s", finding.Code, finding.Host))
		}
	}
	return problems
}

// checkLimits wants the devices to hold what the replica's policies say.
func (r Replica) checkLimits(qps []QP, devices map[string]Range) (problems []string) {
	for _, qp := range qps {
		p := r.policy(qp.Policy)
		exists := p.Name != ""
		differsFromCap := p.Scope == policy.ScopeQP && qp.Kbps != *p.RateKbps
		switch {
		case !exists && !devices[qp.Device].lifted(qp.Kbps):
			problems = append(problems, fmt.Sprintf("%s keeps %s, although %s is deleted", qp.QPKey, qp.Kbps, qp.Policy))
		case exists && (qp.Kbps == 0 || differsFromCap):
			problems = append(problems, fmt.Sprintf("%s has %d kbps under %s, which is %s", qp.QPKey, qp.Kbps, p.Name, p.Rate))
		}
	}
	for key, limits := range addUp(qps, func(name string) policy.Scope { return r.policy(name).Scope }, devices) {
		if budget := *r.policy(key.policy).RateKbps; limits.all > budget || limits.all < budget*handedOutPercent/100 {
			problems = append(problems, fmt.Sprintf("the limits of %s add up to %s of its %s", key, limits.all, budget))
		}
	}
	return problems
}

// checkReports wants the replica to report what the devices hold.
func (r Replica) checkReports(qps []QP) (problems []string) {
	reported := map[QPKey]rdma.Kbps{}
	for _, qp := range r.QPs {
		if !qp.Stale {
			reported[QPKey{qp.Host + "/" + qp.Device, qp.QPN}] = qp.Shaper.AppliedKbps
		}
	}
	if len(reported) != len(qps) {
		problems = append(problems, fmt.Sprintf("it reports %d fresh QPs, and the devices have %d", len(reported), len(qps)))
	}
	for _, qp := range qps {
		if applied, known := reported[qp.QPKey]; !known || applied != qp.Kbps {
			problems = append(problems, fmt.Sprintf("it reports %d kbps on %s, which has %d", applied, qp.QPKey, qp.Kbps))
		}
	}
	return problems
}
