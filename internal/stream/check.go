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
	"qpacer/wire"
)

// Limits on what one host may report.
const (
	MaxDevicesPerHost = 256
	MaxQPsPerDevice   = 1 << 19
	MaxCauseBytes     = 256
	maxQPN            = 1<<24 - 1
	maxWordBytes      = 64
	maxLabelKeyBytes  = 320
)

// Check accepts a report that is safe to store and to show. It leaves the encoded parts to
// DecodeQPTable and DecodeRoster.
func (r *Report) Check() error {
	if len(r.Devices) > MaxDevicesPerHost || len(r.Gone) > MaxDevicesPerHost {
		return fmt.Errorf("a host may have %d devices at most", MaxDevicesPerHost)
	}
	if !isWord(r.Digest) {
		return errors.New("the digest is not one that a server sent")
	}
	if r.Lapsed != nil && (r.Digest != "" || r.Lapsed.At.Year() < 1970 || r.Lapsed.At.UTC().Year() > 9999) {
		return errors.New("the lapse comes with a digest, or is at no time that a policy could have")
	}
	errs := []error{r.Hello.check(), r.Totals.Check(), checkBid(&r.Bid)}
	if r.Held != nil && (len(*r.Held) > wire.MaxStoredPolicies || !slices.IsSorted(*r.Held) || !arePolicyNames(*r.Held...)) {
		errs = append(errs, errors.New("the held policies are not a sorted list of names"))
	}
	seen := make(map[string]bool, len(r.Devices))
	for i := range r.Devices {
		device := &r.Devices[i]
		if err := device.check(); err != nil {
			return fmt.Errorf("device %.80q: %w", device.Name, err)
		}
		if seen[device.Name] || slices.Contains(r.Gone, device.Name) {
			return fmt.Errorf("device %q is listed twice", device.Name)
		}
		seen[device.Name] = true
	}
	return errors.Join(errs...)
}

func (h *Hello) check() error {
	switch {
	case h == nil:
		return nil
	case h.Agent == "" || !isWord(h.Agent):
		return errors.New("the agent has no valid id")
	case h.Level == 0:
		return errors.New("the agent gives no level")
	case !h.Source.HasAgent():
		return fmt.Errorf("%.40q is not an agent's source", h.Source)
	}
	return h.Labels.Check()
}

func (d *DeviceReport) check() error {
	if d.Description != nil {
		if d.Description.Name != d.Name {
			return errors.New("its description has another name")
		}
		if err := d.Description.Check(); err != nil {
			return err
		}
	}
	if d.Roster != nil && d.QPs == nil {
		return errors.New("its roster comes without its QPs")
	}
	if d.Sample == nil {
		return nil
	}
	if len(d.Sample.Traffic) > MaxQPsPerDevice*TrafficRecordBytes {
		return tooLarge("a device may have %d QPs at most", MaxQPsPerDevice)
	}
	if names := d.Sample.Names; names != nil {
		if err := names.Check(); err != nil {
			return err
		}
	}
	return d.Sample.Traffic.check()
}

// DecodeQPTable reads a table that a host sent or that was stored, and checks it.
func DecodeQPTable(data []byte) (*QPTable, error) {
	table, err := unpackTable(data)
	if err != nil {
		return nil, err
	}
	qps := 0
	for i := range table.Groups {
		if err := table.Groups[i].check(); err != nil {
			return nil, err
		}
		qps += table.Groups[i].QPNs.Len()
		if shaper := &table.Groups[i].Shaper; shaper.Budget != "" && shaper.Budgets == nil {
			shaper.Budgets = []string{shaper.Budget} // as schema 1 stored it
		}
	}
	if qps > MaxQPsPerDevice {
		return nil, tooLarge("a device may have %d QPs at most", MaxQPsPerDevice)
	}
	next := uint64(0)
	for _, run := range table.Runs(func(*QPGroup) bool { return true }) {
		if uint64(run.First) < next {
			return nil, fmt.Errorf("QP %d is listed twice", run.First)
		}
		next = uint64(run.First) + uint64(run.Count)
		if run.Count == 0 || next > maxQPN+1 {
			return nil, fmt.Errorf("QP %d is out of range", run.First)
		}
	}
	return table, checkPeers(table.Peers)
}

func checkPeers(peers map[uint32]rdma.Peer) error {
	for qpn, peer := range peers {
		if !areWords(peer.Host, peer.Device) {
			return fmt.Errorf("the peer of QP %d has no valid name", qpn)
		}
	}
	return nil
}

func isComm(text string) bool {
	return len(text) <= maxWordBytes && !strings.ContainsFunc(text, unicode.IsControl)
}

func (g *QPGroup) check() error {
	shaper := &g.Shaper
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
	case shaper.Status == policy.Enforced && (shaper.AppliedKbps == 0 || shaper.Allocated != nil && !*shaper.Allocated):
		return errors.New("a QP is called enforced, but has no limit")
	}
	for standing := range g.Standings {
		known := standing.Status == policy.Overridden || slices.Contains(policy.QPStatuses, standing.Status)
		if !known || !isPolicyName(standing.Policy) || !isWord(string(standing.Reason)) || standing.Status == policy.Enforced && shaper.AppliedKbps == 0 {
			return errors.New("a QP names a policy or status that is not valid")
		}
	}
	return nil
}

// The checks below run for every group of every report, so they look at characters only.

func isWord(text string) bool { return len(text) <= maxWordBytes && madeOf(text, "") }

func areWords(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !isWord(text) })
}

// isPolicyName also takes the colon that follows a tenant's name.
func isPolicyName(text string) bool { return len(text) <= maxWordBytes && madeOf(text, ":") }

func arePolicyNames(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !isPolicyName(text) })
}

// isLabelSet accepts pairs of a key and a value, in the order of their keys.
func isLabelSet(labels rdma.LabelSet) bool {
	if labels == "" {
		return true
	}
	pairs := 0
	last := ""
	for pair := range strings.SplitSeq(string(labels), ",") {
		key, value, paired := strings.Cut(pair, "=")
		pairs++
		if !paired || key <= last || len(key) > maxLabelKeyBytes || !madeOf(key, "/") || !isWord(value) || pairs > rdma.MaxLabels {
			return false
		}
		last = key
	}
	return true
}

func madeOf(text, extra string) bool {
	for _, c := range []byte(text) {
		plain := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.'
		if !plain && strings.IndexByte(extra, c) < 0 {
			return false
		}
	}
	return true
}
