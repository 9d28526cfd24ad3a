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
	findings, err := q.unlimitedTraffic(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	findings = append(findings, snapshot.Doubts()...)
	findings = append(findings, q.underuse.findings(snapshot)...)

	for _, h := range snapshot.Hosts {
		if h.Drained() {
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
	slices.SortFunc(findings, func(a, b wire.Finding) int { return strings.Compare(FindingKey(a), FindingKey(b)) })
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
	findings, err := q.Findings(ctx, snapshot)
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
