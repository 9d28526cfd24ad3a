package cli

import (
	"fmt"
	"strings"
	"time"

	"qpacer/cmd/terminal"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

const day = 24 * time.Hour

// span spells a duration to the precision that a person wants of it.
func span(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d.Round(time.Minute) >= 2*day:
		d = d.Round(time.Hour)
		return strings.Replace(fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour), "d0h", "d", 1)
	case d.Round(time.Second) < time.Minute:
		return d.Round(time.Second).String()
	}
	return strings.Replace(strings.TrimSuffix(d.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
}

func ago(moment time.Time) string { return span(time.Since(moment)) + " ago" }

// timestamp is in UTC, as the API spells times.
func timestamp(moment time.Time) string { return moment.UTC().Format(time.RFC3339) }

// localTime is in the zone in which --from and --to are read.
func localTime(t time.Time) string { return t.Local().Format(time.RFC3339) }

func expiry(moment *time.Time) string {
	if moment == nil {
		return ""
	}
	return "in " + span(time.Until(*moment))
}

// known spells a value, or returns "" if it is unknown.
func known[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func measured(rate *rdma.Kbps) string {
	if rate == nil {
		return ""
	}
	return rate.Rounded()
}

// marked spells a measured rate, with ~ before an estimate.
func marked(rate *rdma.Kbps, estimated bool) string {
	if estimated {
		return "~" + measured(rate)
	}
	return measured(rate)
}

// limit spells a limit, of which 0 is none.
func limit(rate rdma.Kbps) string {
	if rate == 0 {
		return ""
	}
	return rate.Brief()
}

// appliedLimit names the mechanism only where it is not the device, and says where other QPs share the limit.
func appliedLimit(shaper policy.Shaper) string {
	var notes []string
	if shaper.Mechanism == policy.Software {
		notes = append(notes, "software")
	}
	switch {
	case shaper.Shared() && shaper.SharedKbps == shaper.AppliedKbps:
		notes = append(notes, fmt.Sprintf("shared by %d", shaper.SharedBy))
	case shaper.Shared():
		notes = append(notes, fmt.Sprintf("within %s shared by %d", shaper.SharedKbps.Rounded(), shaper.SharedBy))
	}
	if len(notes) == 0 {
		return limit(shaper.AppliedKbps)
	}
	return fmt.Sprintf("%s (%s)", limit(shaper.AppliedKbps), strings.Join(notes, ", "))
}

func yesNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// The colours of a policy's states and of a QP's statuses. Those that are not listed are plain.
var (
	stateStyles = map[policy.State]terminal.Style{
		policy.StateEnforced:   terminal.Green,
		policy.StateConverging: terminal.Yellow,
		policy.StatePartial:    terminal.Yellow,
		policy.StateDegraded:   terminal.Red,
	}
	statusStyles = map[policy.Status]terminal.Style{
		policy.Enforced:    terminal.Green,
		policy.Pending:     terminal.Yellow,
		policy.Unsupported: terminal.Red,
		policy.Rejected:    terminal.Red,
	}
)

func stateText(state policy.State) terminal.Text { return stateStyles[state].Of(string(state)) }

func outcomeText(outcome policy.Outcome) terminal.Text {
	text := statusStyles[outcome.Status].Of(string(outcome.Status))
	if outcome.Reason != policy.NoReason {
		text.Value += ":" + string(outcome.Reason)
	}
	return text
}

// qpStatus does not vouch for what a cut-off host last said.
func qpStatus(qp wire.QP) terminal.Text {
	text := outcomeText(qp.Shaper.Outcome)
	if qp.Stale {
		return terminal.Yellow.Of("stale:" + text.Value)
	}
	return text
}

func qpName(qp wire.QP) string { return fmt.Sprintf("%s/%s/%d", qp.Host, qp.Device, qp.QPN) }

// allReported reports whether a status is of the policy's present revision on every host.
func allReported(status *wire.PolicyStatus) bool {
	return status.State != policy.StateConverging && status.Hosts.Acknowledged == status.Hosts.All()
}

// pacing says what a device can limit.
func pacing(can *rdma.RateLimit) string {
	switch {
	case can == nil:
		return "unknown"
	case !can.Supported:
		return "nothing"
	case can.QPTypes != nil && len(can.QPTypes) == 0: // A nil list is unknown, and an empty one is known to be empty.
		return "nothing"
	}
	types := strings.ReplaceAll(rdma.Join(can.QPTypes), " ", "")
	if can.QPTypes == nil {
		types = "unknown types"
	}
	return fmt.Sprintf("%s %s..%s", types, can.MinKbps, can.MaxKbps)
}
