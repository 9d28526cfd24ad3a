package query

import (
	"context"
	"slices"
	"strings"
	"time"

	"qpacer/control/fleet"
	"qpacer/control/ingest"
	"qpacer/wire"
)

// findingMemory is how long the findings stay up that tell of an event, and not of a condition.
var findingMemory = map[wire.FindingCode]time.Duration{wire.CapabilitiesChanged: ingest.ChangeMemory, wire.DeviceReset: ingest.ResetMemory}

func hasPassed(finding wire.Finding) bool {
	memory, isEvent := findingMemory[finding.Code]
	return isEvent && time.Since(finding.Since) >= memory
}

// FindingKey orders findings: the critical ones first, then by code, host and device.
func FindingKey(f wire.Finding) string {
	return strings.Join([]string{string(f.Severity), string(f.Code), f.Host, f.Device}, " ")
}

// Findings returns all that is wrong with the fleet, in the order of FindingKey.
func (q *Queries) Findings(ctx context.Context, snapshot *fleet.Snapshot) ([]wire.Finding, error) {
	everyHost := func(string) bool { return true }
	survey := snapshot.Survey()
	findings, err := q.findingsOn(ctx, snapshot, survey, everyHost)
	if err != nil {
		return nil, err
	}
	return sortFindings(append(findings, q.underuse.findings(survey)...)), nil
}

// FindingsOn returns those of Findings that are about some hosts or their devices. It spares the sums of the budgets that they have no part in.
func (q *Queries) FindingsOn(ctx context.Context, snapshot *fleet.Snapshot, hosts map[string]bool) ([]wire.Finding, error) {
	findings, err := q.findingsOn(ctx, snapshot, snapshot.Survey(), func(host string) bool { return hosts[host] })
	return sortFindings(findings), err
}

func sortFindings(findings []wire.Finding) []wire.Finding {
	slices.SortFunc(findings, func(a, b wire.Finding) int { return strings.Compare(FindingKey(a), FindingKey(b)) })
	return findings
}

// findingsOn returns the findings whose host is wanted, but for budget_underused. Those of the whole fleet have the host "".
func (q *Queries) findingsOn(ctx context.Context, snapshot *fleet.Snapshot, survey *fleet.Survey, wanted func(host string) bool) ([]wire.Finding, error) {
	findings, err := q.unlimitedTraffic(ctx, snapshot, survey, wanted)
	if err != nil {
		return nil, err
	}
	for _, doubt := range snapshot.Doubts() {
		if wanted(doubt.Host) {
			findings = append(findings, doubt)
		}
	}

	for _, h := range snapshot.Hosts {
		if h.Drained() || !wanted(h.Name) {
			continue
		}
		if !h.Connected() && h.HasAgent() && h.LastSeen != nil {
			findings = append(findings, disconnected(h))
		}
		for _, d := range h.Devices {
			for _, finding := range d.Findings {
				if !hasPassed(finding) {
					findings = append(findings, finding)
				}
			}
		}
	}
	return findings, nil
}

func disconnected(h *fleet.Host) wire.Finding {
	return wire.Finding{
		Code: wire.HostDisconnected, Severity: wire.HostDisconnected.Severity(), Since: h.LastSeen.UTC(), Host: h.Name,
		Detail: "the host's agent is not connected. A host that is only cut off keeps its last policies. " +
			"Drain it if it is off for a while, or delete it if it is gone for good.",
	}
}

// MarkFindings gives each device the codes of its findings, and of its whole host's.
func (q *Queries) MarkFindings(ctx context.Context, snapshot *fleet.Snapshot, devices []wire.Device) error {
	hosts := map[string]bool{}
	for i := range devices {
		hosts[devices[i].Host] = true
	}
	findings, err := q.FindingsOn(ctx, snapshot, hosts)
	byHost := map[string][]wire.Finding{}
	for _, finding := range findings {
		byHost[finding.Host] = append(byHost[finding.Host], finding)
	}
	for i := range devices {
		d := &devices[i]
		for _, finding := range byHost[d.Host] {
			if finding.Device == "" || finding.Device == d.Name {
				d.Findings = append(d.Findings, finding.Code)
			}
		}
		d.Findings = slices.Compact(d.Findings)
	}
	return err
}
