package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"qpacer/wire"
)

// The details of the findings below.
const (
	unwritableDetail = "a server cannot store what its hosts report, so they vouch for nothing, though they keep their limits. " +
		"Its log has the cause, such as a full disk or a synchronous standby that is down."
	unreadablePoliciesDetail = "%d of the stored policies cannot be read, and limit nothing, such as %q (%s). " +
		"Write each again, roll it back or delete it."
	unreadableDetail = "what is stored of this %s cannot be read (%s). " +
		"The agent's next connection replaces what it reported; write labels, and devices with no agent, again."
	tooLargeDetail = "%s. The host still gets its policies, but its QPs are not stored, so it vouches for nothing. " +
		"Delete or narrow policies that match many of its QPs, or end the jobs that have most kinds of QP."
	foreignDetail = "the host holds policies that this database has never had (%.300s), so it keeps them and is sent nothing. " +
		"If the database is wrong or lost, use the right one or restore a backup. Otherwise apply or cap with --replace."
	duplicateDetail = "a second agent asks for this host's name, and is refused, so its devices get no policies and the first vouches for nothing. " +
		"Rename one of the two hosts. If the agent has only restarted, this ends with its old lease."
	oldProtocolDetail = "the host's agent speaks an earlier protocol, and is refused. It keeps the limits that it had. Upgrade it."
	oldAgentDetail    = "the host's agent is too old to enforce policy %q. Upgrade it."
)

// Doubts returns the findings that say why some host or policy is not taken at its word. A finding with no
// stored start dates from when this replica read the row.
func (s *Snapshot) Doubts() (findings []wire.Finding) {
	if s.doubts != nil && s.doubts.Unwritable {
		findings = append(findings, newFinding(wire.DatabaseUnwritable, s.doubts.Since, unwritableDetail))
	}

	unreadable := slices.DeleteFunc(slices.Clone(s.Policies), func(p *Policy) bool { return p.Unreadable == "" })
	if len(unreadable) > 0 {
		example := unreadable[0]
		detail := fmt.Sprintf(unreadablePoliciesDetail, len(unreadable), example.Name, example.Unreadable)
		findings = append(findings, newFinding(wire.UnreadableRecord, example.readAt, detail))
	}

	for _, h := range s.Hosts {
		findings = append(findings, h.doubts()...)
	}
	return findings
}

func (h *Host) doubts() (findings []wire.Finding) {
	add := func(code wire.FindingCode, device string, since time.Time, detail string) {
		finding := newFinding(code, since, detail)
		finding.Host = h.Name
		finding.Device = device
		findings = append(findings, finding)
	}

	if fault := h.Fault(); fault != "" {
		add(wire.UnreadableRecord, "", h.readAt, fmt.Sprintf(unreadableDetail, "host", fault))
	}
	for _, d := range h.Devices {
		if fault := d.Fault(); fault != "" {
			add(wire.UnreadableRecord, d.Name, d.ObservedAt, fmt.Sprintf(unreadableDetail, "device", fault))
		}
	}

	if h.Oversized != "" && !h.Drained() {
		add(wire.ReportTooLarge, "", h.readAt, fmt.Sprintf(tooLargeDetail, h.Oversized))
	}
	if h.Withheld() {
		add(wire.ForeignPolicies, "", h.readAt, fmt.Sprintf(foreignDetail, strings.Join(h.ForeignPolicies(), ", ")))
	}
	if h.ContestedSince != nil {
		add(wire.DuplicateHost, "", *h.ContestedSince, duplicateDetail)
	}

	if h.OutdatedSince != nil {
		add(wire.AgentOutdated, "", *h.OutdatedSince, oldProtocolDetail)
	} else if p := h.policyBeyondAgent(); p != nil {
		add(wire.AgentOutdated, "", p.readAt, fmt.Sprintf(oldAgentDetail, p.Name))
	}
	return findings
}

// policyBeyondAgent returns the first of the host's policies that its agent is too old to enforce, or nil.
func (h *Host) policyBeyondAgent() *Policy {
	if h.Level == 0 || h.level <= h.Level {
		return nil
	}
	return h.Desired[slices.IndexFunc(h.Desired, func(p *Policy) bool { return p.Level > h.Level })]
}

func newFinding(code wire.FindingCode, since time.Time, detail string) wire.Finding {
	return wire.Finding{Code: code, Severity: code.Severity(), Since: since.UTC(), Detail: detail}
}
