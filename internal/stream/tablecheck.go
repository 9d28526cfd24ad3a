package stream

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"qpacer/internal/budget"
	"qpacer/policy"
	"qpacer/rdma"
)

// DecodeQPTable reads a table that a host sent or that was stored, and checks it.
func DecodeQPTable(data []byte) (*QPTable, error) {
	table, err := unpackTable(data)
	if err != nil {
		return nil, err
	}

	qps := 0
	for i := range table.Groups {
		group := &table.Groups[i]
		if err := group.check(); err != nil {
			return nil, err
		}
		qps += group.QPNs.Len()
		if group.Shaper.Budget != "" && group.Shaper.Budgets == nil {
			group.Shaper.Budgets = []string{group.Shaper.Budget} // schema 1 stored only the one budget
		}
	}
	if qps > MaxQPsPerDevice {
		return nil, tooLarge("a device may have %d QPs at most", MaxQPsPerDevice)
	}

	if err := table.checkNumbers(); err != nil {
		return nil, err
	}
	return table, checkPeers(table.Peers)
}

// checkNumbers accepts a table whose QP numbers are in range, and each in one group only.
func (t *QPTable) checkNumbers() error {
	var next uint64
	for _, run := range t.Runs(func(*QPGroup) bool { return true }) {
		if uint64(run.First) < next {
			return fmt.Errorf("QP %d is listed twice", run.First)
		}
		next = uint64(run.First) + uint64(run.Count)
		if run.Count == 0 || next > maxQPN+1 {
			return fmt.Errorf("QP %d is out of range", run.First)
		}
	}
	return nil
}

func checkPeers(peers map[uint32]rdma.Peer) error {
	for qpn, peer := range peers {
		if !areWords(peer.Host, peer.Device) {
			return fmt.Errorf("the peer of QP %d has no valid name", qpn)
		}
	}
	return nil
}

func (g *QPGroup) check() error {
	shaper := &g.Shaper
	hasNoLimit := shaper.AppliedKbps == 0 || shaper.Allocated != nil && !*shaper.Allocated
	switch {
	case len(g.QPNs) == 0 || len(g.QPNs)%2 != 0:
		return errors.New("a group's QP numbers are not pairs")
	case !areWords(string(g.Type), string(g.State)) || !arePolicyNames(shaper.AppliedPolicy, shaper.Budget) || !isLabelSet(g.Labels):
		return errors.New("a QP's type, state, policy or labels are not valid")
	case len(shaper.Budgets) > budget.MaxDraws || !arePolicyNames(shaper.Budgets...):
		return errors.New("a QP's budgets are too many or not valid")
	case !isComm(g.Comm):
		return errors.New("a QP's command name is not printable")
	case len(g.Unreachable) > MaxCauseBytes || strings.ContainsFunc(g.Unreachable, unicode.IsControl) || !isWord(string(shaper.Mechanism)):
		return errors.New("a QP's mechanism, or why it is unreachable, is too long or not printable")
	case !slices.Contains(policy.QPStatuses, shaper.Status) || !isWord(string(shaper.Reason)):
		return fmt.Errorf("%.40q is not a QP's status", shaper.Status)
	case max(shaper.AppliedKbps, shaper.ApplicationKbps) > rdma.MaxQPRate || shaper.RequestedKbps > rdma.MaxRate:
		return errors.New("a QP's rate is out of range")
	case shaper.Status == policy.Enforced && hasNoLimit:
		return errors.New("a QP is called enforced, but has no limit")
	}

	for standing := range g.Standings {
		known := standing.Status == policy.Overridden || slices.Contains(policy.QPStatuses, standing.Status)
		wellFormed := isPolicyName(standing.Policy) && isWord(string(standing.Reason))
		enforcedWithoutLimit := standing.Status == policy.Enforced && shaper.AppliedKbps == 0
		if !known || !wellFormed || enforcedWithoutLimit {
			return errors.New("a QP names a policy or status that is not valid")
		}
	}
	return nil
}
