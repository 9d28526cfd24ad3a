package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"qpacer/wire"
)

// Doubts returns the findings that say why some host or policy is not taken at its word. Those with no
// start of their own date from when the snapshot's rows were read.
func (s *Snapshot) Doubts() (findings []wire.Finding) {
	add := func(code wire.FindingCode, host, device string, since time.Time, detail string) {
		findings = append(findings, wire.Finding{Code: code, Severity: code.Severity(), Since: since.UTC(), Host: host, Device: device, Detail: detail})
	}
	if s.doubts != nil && s.doubts.Unwritable {
		add(wire.DatabaseUnwritable, "", "", s.doubts.Since, "a server cannot store what its hosts report, so they vouch for nothing, though they keep their limits. "+
			"Its log has the cause, such as a full disk or a synchronous standby that is down.")
	}
	unreadable := slices.DeleteFunc(slices.Clone(s.Policies), func(p *Policy) bool { return p.Unreadable == "" })
	if len(unreadable) > 0 {
		p := unreadable[0]
		add(wire.UnreadableRecord, "", "", p.readAt, fmt.Sprintf(
			"%d of the stored policies cannot be read, and limit nothing, such as %q (%s). Write each again, roll it back or delete it.", len(unreadable), p.Name, p.Unreadable))
	}
	const repair = "cannot be read (%s). The agent's next connection replaces what it reported; write labels, and devices with no agent, again."
	for _, h := range s.Hosts {
		if fault := h.Fault(); fault != "" {
			add(wire.UnreadableRecord, h.Name, "", h.readAt, fmt.Sprintf("what is stored of this host "+repair, fault))
		}
		for _, d := range h.Devices {
			if fault := d.Fault(); fault != "" {
				add(wire.UnreadableRecord, h.Name, d.Name, d.ObservedAt, fmt.Sprintf("what is stored of this device "+repair, fault))
			}
		}
		if h.Oversized != "" && !h.Drained() {
			add(wire.ReportTooLarge, h.Name, "", h.readAt, h.Oversized+". The host still gets its policies, but its QPs are not stored, so it vouches for nothing. "+
				"Delete or narrow policies that match many of its QPs, or end the jobs that have most kinds of QP.")
		}
		if h.Withheld() {
			add(wire.ForeignPolicies, h.Name, "", h.readAt, fmt.Sprintf("the host holds policies that this database has never had (%.300s), so it keeps them and is sent nothing. "+
				"If the database is wrong or lost, use the right one or restore a backup. Otherwise apply or cap with --replace.", strings.Join(h.ForeignPolicies(), ", ")))
		}
		if h.ContestedSince != nil {
			add(wire.DuplicateHost, h.Name, "", *h.ContestedSince, "a second agent asks for this host's name, and is refused, so its devices get no policies and the first vouches for nothing. "+
				"Rename one of the two hosts. If the agent has only restarted, this ends with its old lease.")
		}
		if h.OutdatedSince != nil {
			add(wire.AgentOutdated, h.Name, "", *h.OutdatedSince, "the host's agent speaks an earlier protocol, and is refused. It keeps the limits that it had. Upgrade it.")
		} else if i := slices.IndexFunc(h.Desired, func(p *Policy) bool { return h.Level != 0 && p.Level > h.Level }); i >= 0 {
			add(wire.AgentOutdated, h.Name, "", h.Desired[i].readAt, fmt.Sprintf("the host's agent is too old to enforce policy %q. Upgrade it.", h.Desired[i].Name))
		}
	}
	return findings
}
