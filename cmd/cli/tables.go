package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"qpacer/cmd/terminal"
	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

func policyTable(policies []wire.Policy) *terminal.Table {
	table := terminal.NewTable("NAME", "STATE", "LIMITED", "RATE", "SCOPE", "PRIORITY", "QPS", "DEVICES", "OWNER", "EXPIRES", "REVISION")
	for _, p := range policies {
		limited := "?"
		if allReported(p.Status) {
			limited = strconv.Itoa(p.Status.QPs.Enforced)
		}
		table.Row(p.Name, stateText(p.Status.State), fmt.Sprintf("%s/%d", limited, p.Status.QPs.Won()), p.Rate, wording.SharingCell(&p.Spec), p.Priority,
			p.QPSelector, p.DeviceSelector, p.Owner, expiry(p.ExpiresAt), p.Revision)
	}
	return table
}

func revisionTable(revisions []wire.Revision) *terminal.Table {
	table := terminal.NewTable("REVISION", "CREATED", "BY", "RATE", "SCOPE", "PRIORITY", "QPS", "DEVICES", "DESCRIPTION")
	for _, r := range revisions {
		table.Row(r.Revision, timestamp(r.CreatedAt), r.Actor, r.Rate, wording.SharingCell(&r.Spec), r.Priority, r.QPSelector, r.DeviceSelector, r.Description)
	}
	return table
}

func grantTable(grants []wire.HostGrant) *terminal.Table {
	table := terminal.NewTable("HOST", "CONNECTED", "QPS", "GRANTED", "CHARGED", "IN FORCE", "USED")
	for _, g := range grants {
		table.Row(g.Host, presence(g), g.QPs, g.GrantedKbps.Rounded(), g.ChargedKbps.Rounded(), g.InForceKbps.Rounded(), cmp.Or(measured(g.UsedKbps), "unknown"))
	}
	return table
}

func presence(g wire.HostGrant) string {
	if g.Maintenance {
		return fmt.Sprint(yesNo(g.Connected), ", maintenance")
	}
	return fmt.Sprint(yesNo(g.Connected))
}

func poolTable(pools []wire.Pool) *terminal.Table {
	heading := []string{"DEVICE", "POOL", "SHARE", "QPS", "GRANTED", "USED"}
	first := 0
	if len(pools) == 0 || pools[0].Device == "" {
		first = 1 // a fleet budget's pools are on no one device
	}
	table := terminal.NewTable(heading[first:]...)
	for _, p := range pools {
		row := []any{p.Host + "/" + p.Device, p.Pool, p.Share, p.QPs, p.GrantedKbps.Rounded(), budgetUsed(p.UsedKbps, p.StaleQPs)}
		table.Row(row[first:]...)
	}
	return table
}

// budgetUsed says so where a budget's use is not that of all its QPs.
func budgetUsed(used *rdma.Kbps, staleQPs int) string {
	switch {
	case used == nil:
		return "unknown"
	case staleQPs > 0:
		return fmt.Sprintf("%s+ (%d stale)", used.Rounded(), staleQPs)
	}
	return used.Rounded()
}

func hostTable(hosts []wire.Host) *terminal.Table {
	table := terminal.NewTable("NAME", "AGENT", "LAST SEEN", "DEVICES", "QPS", "LABELS")
	for _, h := range hosts {
		agent := terminal.Plain.Of("none")
		seen := ""
		if h.LastSeen != nil {
			agent = terminal.Red.Of("disconnected")
			seen = ago(*h.LastSeen)
		}
		switch {
		case h.Connected && h.Maintenance:
			agent = terminal.Green.Of("connected,maintenance")
		case h.Connected:
			agent = terminal.Green.Of("connected")
		case h.Maintenance:
			agent = terminal.Yellow.Of("maintenance")
		}
		table.Row(h.Name, agent, seen, h.Devices, h.QPs, h.Labels.Set())
	}
	return table
}

// sourceText spells where a device's facts come from, and after a colon the worst that is wrong with it.
func sourceText(d wire.Device) terminal.Text {
	switch {
	case d.Missing:
		return terminal.Red.Of(string(d.Source) + ":missing")
	case d.Source.HasAgent() && !d.Connected && d.Maintenance:
		return terminal.Yellow.Of(string(d.Source) + ":maintenance")
	case d.Source.HasAgent() && !d.Connected:
		return terminal.Red.Of(string(d.Source) + ":disconnected")
	case d.Severity() == wire.Critical:
		return terminal.Red.Of(string(d.Source) + ":" + string(d.Findings[0]))
	}
	return terminal.Plain.Of(string(d.Source))
}

func deviceTable(devices []wire.Device) *terminal.Table {
	table := terminal.NewTable("DEVICE", "DRIVER", "MODEL", "SOURCE", "LINK", "QPS", "CAN LIMIT")
	for _, d := range devices {
		table.Row(d.Host+"/"+d.Name, d.Driver, d.Model, sourceText(d), known(d.Capabilities.LinkKbps), d.QPs, pacing(d.Capabilities.RateLimit))
	}
	return table
}

func deviceDetails(d wire.Device) *terminal.Table {
	table := &terminal.Table{}
	can := d.Capabilities
	table.Row("device", d.Host+"/"+d.Name)
	table.Row("source", sourceText(d))
	table.Row("observed", ago(d.ObservedAt))
	table.Row("driver", d.Driver)
	table.Row("model", d.Model)
	table.Row("firmware", d.Firmware)
	table.Row("node_guid", d.NodeGUID)
	table.Row("labels", d.Labels.Set())
	table.Row("link", strings.TrimSpace(known(can.LinkKbps)+" "+string(can.LinkLayer)))
	table.Row("ports", known(can.Ports))
	table.Row("qps", d.QPs)
	table.Row("can limit", pacing(can.RateLimit))
	if needs := d.PacingNeeds(); needs != "" {
		table.Row("note", needs)
	}
	if can.RateLimit != nil && can.RateLimit.Supported {
		table.Row("burst", known(can.RateLimit.Burst))
		table.Row("slots", known(can.RateLimit.Slots))
		table.Row("slots used", d.SlotsUsed)
	}
	table.Row("max_qp", known(can.MaxQP))
	table.Row("max_qp_wr", known(can.MaxQPWR))
	table.Row("max_pd", known(can.MaxPD))
	table.Row("max_cq", known(can.MaxCQ))
	table.Row("max_ah", known(can.MaxAH))
	table.Row("max_mr", known(can.MaxMR))
	table.Row("max_mr_size", known(can.MaxMRSize))
	table.Row("integrity_offload", known(can.IntegrityOffload))
	return table
}

func qpTable(qps []wire.QP) *terminal.Table {
	table := terminal.NewTable("QP", "TYPE", "STATE", "TX", "RX", "LIMIT", "STATUS", "POLICY", "COMMAND", "LABELS")
	for _, qp := range qps {
		table.Row(qpName(qp), qp.Type, qp.State, marked(qp.TxKbps, qp.Estimated), marked(qp.RxKbps, qp.Estimated), appliedLimit(qp.Shaper),
			qpStatus(qp), qp.Shaper.Policy, qp.Comm, qp.Labels)
	}
	return table
}

func counterTable(counters rdma.Counters) *terminal.Table {
	table := terminal.NewTable("PORT", "ROLE", "COUNTER", "VALUE")
	add := func(port string, role rdma.PortRole, values map[string]uint64) {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			table.Row(port, role, name, values[name])
		}
	}
	add("", "device", counters.Device)
	for _, port := range counters.Ports {
		add(fmt.Sprint(port.Port), port.Role, port.Counters)
	}
	return table
}

func findingTable(findings []wire.Finding) *terminal.Table {
	table := terminal.NewTable("SEVERITY", "CODE", "SINCE", "HOST", "DEVICE", "DETAIL")
	for _, f := range findings {
		style := terminal.Yellow
		if f.Severity == wire.Critical {
			style = terminal.Red
		}
		table.Row(style.Of(string(f.Severity)), f.Code, ago(f.Since), f.Host, f.Device, f.Detail)
	}
	return table
}

func tokenTable(tokens []wire.Token) *terminal.Table {
	table := terminal.NewTable("NAME", "ROLE", "HOSTS", "TENANT", "CREATED")
	for _, t := range tokens {
		table.Row(t.Name, t.Role, t.Hosts, t.Tenant, timestamp(t.CreatedAt))
	}
	return table
}

func auditTable(records []wire.AuditRecord) *terminal.Table {
	table := terminal.NewTable("TIME", "ACTOR", "ACTION", "RESOURCE", "CHANGE")
	for _, record := range records {
		table.Row(timestamp(record.Time), record.Actor, record.Action, record.Resource, auditedChange(record))
	}
	return table
}

// auditedChange lists the fields that the edit of a policy altered. It is "" for any other record.
func auditedChange(record wire.AuditRecord) string {
	if !strings.HasPrefix(record.Resource, "policies/") {
		return ""
	}
	var before, after *policy.Spec
	beforeErr := json.Unmarshal(record.Before, &before)
	afterErr := json.Unmarshal(record.After, &after)
	isEdit := before != nil && after != nil
	if beforeErr != nil || afterErr != nil || !isEdit {
		return ""
	}

	var changes []string
	for _, field := range diffSpecs(before, after) {
		changes = append(changes, fmt.Sprintf("%s: %.40q -> %.40q", field.key, field.before, field.after))
	}
	return strings.Join(changes, ", ")
}
