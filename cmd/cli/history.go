package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/control/plan"
	"qpacer/internal/timespec"
	"qpacer/rdma"
	"qpacer/wire"
)

const eventLimitDefault = 50

func newReport() *cobra.Command {
	var query client.HistoryQuery
	var flags periodFlags
	var tenant string
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say what each tenant or policy sent in the past, and for how long a limit held it",
		Long: `Say what each tenant, or the QPs under each policy, sent in a range of time, the busiest first.
PEAK is the highest mean over 10 s, LIMIT the mean sum of the QPs' limits while they had any, and
LIMITED the time for which any of them sent at its limit. A time with no zone is local.`,
		Example: `  qpacer report
  qpacer report --from 22:00 --to 06:00
  qpacer report --by policy --from 30d
  qpacer report --from 2030-01 --to 2030-01 --step 1d -o csv
  qpacer report --policy noisy --from 12h
  qpacer report --tenant train --step 1m -o json`,
		Args: arguments(0, 0),
	}
	r := newRemote(cmd)
	r.offerCSV(cmd)
	cmd.RunE = r.run(func([]string) (err error) {
		query.By = strings.ToLower(query.By)
		if query.By != wire.ByTenant && query.By != wire.ByPolicy {
			return misuse("--by: use tenant or policy")
		}
		query.Period, err = reportPeriod(flags, time.Now())
		if err != nil {
			return err
		}
		if tenant != "" {
			query.Tenant = &tenant
		}
		query.TotalsOnly = query.Step == 0 && (r.format == asTable || r.format == asCSV)
		fetch := r.history
		if isDaily(query.Step) {
			fetch = r.dailyHistory
		}
		report, err := fetch(query)
		if err != nil {
			return err
		}
		defer r.writeNote(report.Note)
		if report.From.Equal(report.To) {
			r.stderr.Printf("No history is kept of that time.\n")
		}
		if r.format == asCSV {
			r.stdout.CSV(reportSheet(query, report))
			return nil
		}
		return show(r, report, func() { r.writeReport(query, report) })
	})
	cmd.Flags().StringVar(&query.By, "by", wire.ByTenant, "tenant or policy")
	completeFlag(cmd, "by", wire.ByTenant, wire.ByPolicy)
	flags.add(cmd, " (default an hour before the end)")
	cmd.Flags().StringVar(&tenant, "tenant", "", "only what this `TENANT`'s QPs sent")
	cmd.Flags().StringVar(&query.Policy, "policy", "", "only what QPs sent under this `POLICY`")
	durationFlag(cmd.Flags(), &query.Step, "step", 0, "also list the rates, one for each `STEP` such as 10s, 5m, or 1d for local days")
	return cmd
}

// reportPeriod takes a day or a month that is given only as the end for the whole range.
func reportPeriod(flags periodFlags, now time.Time) (client.Period, error) {
	if flags.from == "" && timespec.IsWholeDays(flags.to, now) {
		flags.from = flags.to
	}
	period, err := flags.period(now)
	if err == nil && !period.To.IsZero() && period.From.Equal(period.To) {
		return period, misuse("the range from %s to the same time is empty: give a later --to", localTime(period.From))
	}
	return period, err
}

// history gets every page, of the range that the first one had.
func (r *remote) history(query client.HistoryQuery) (all wire.History, err error) {
	items, err := client.Collect(func(page client.Page) (wire.List[wire.Series], error) {
		got, err := r.api.History(r.ctx, query, page)
		all = got
		query.From = got.From
		query.To = got.To
		return wire.List[wire.Series]{Items: got.Items, Next: got.Next}, err
	})
	all.Items = items
	return all, err
}

func (r *remote) writeReport(query client.HistoryQuery, report wire.History) {
	if report.From.Equal(report.To) {
		return
	}
	r.stderr.Printf("From %s to %s (%s)\n", localTime(report.From), localTime(report.To), rangeLength(report.To.Sub(report.From)))
	if len(report.Items) == 0 {
		r.stderr.Printf("No usage.\n")
		return
	}
	table := terminal.NewTable(strings.ToUpper(query.By), "SENT", "PEAK", "LIMIT", "LIMITED", "NOTE")
	for _, s := range report.Items {
		table.Row(s.Value, rdma.SpellBytes(s.TxBytes), measured(s.PeakKbps), measured(s.LimitKbps), seconds(s.LimitedSeconds), seriesNote(s))
	}
	r.stdout.Table(table)
	if query.By == wire.ByPolicy {
		r.stdout.Printf("\n")
		r.stdout.Table(termsTable(report.Items))
	}
	if query.Step != 0 {
		r.stdout.Printf("\n")
		r.stdout.Table(pointTable(query, report.Items))
	}
}

// rangeLength keeps the seconds of a short range, in which they are much of the whole.
func rangeLength(d time.Duration) string {
	if d < time.Hour && d%time.Minute != 0 {
		return d.String()
	}
	return span(d)
}

// seriesNote says what a row's figures leave out, and which of them are not exact.
func seriesNote(s wire.Series) string {
	var notes []string
	switch m := s.Missing; {
	case m != nil && m.Ongoing:
		notes = append(notes, fmt.Sprintf("incomplete: leaves out %s, not heard from since %s", m.Who(), localTime(m.From)))
	case m != nil:
		notes = append(notes, fmt.Sprintf("incomplete: leaves out %s, not heard from between %s and %s", m.Who(), localTime(m.From), localTime(m.To)))
	}
	if s.GapBytes > 0 {
		notes = append(notes, "estimated: "+rdma.SpellBytes(s.GapBytes)+" in gaps")
	} else if s.Estimated && s.Missing == nil {
		notes = append(notes, "estimated")
	}
	if s.HasOutside() {
		notes = append(notes, rdma.SpellBytes(s.OutsideBytes)+" sent outside the limit")
	}
	return strings.Join(notes, "; ")
}

func pointTable(query client.HistoryQuery, items []wire.Series) *terminal.Table {
	table := terminal.NewTable(strings.ToUpper(query.By), "TIME", "TX", "LIMIT", "LIMITED", "SENT", "NOTE")
	for _, s := range items {
		first := slices.IndexFunc(s.Points, func(p wire.Point) bool { return p.TxKbps != nil || p.Gap })
		for i, p := range s.Points {
			// The time before its first usage is no gap in it. Only days are few enough to list all the same.
			if i >= first {
				table.Row(s.Value, localTime(p.Time), measured(p.TxKbps), measured(p.LimitKbps), seconds(p.LimitedSeconds), rdma.SpellBytes(p.TxBytes), pointNote(p))
			} else if isDaily(query.Step) {
				table.Row(s.Value, localTime(p.Time), "", "", "", "", "")
			}
		}
	}
	return table
}

func pointNote(p wire.Point) string {
	switch {
	case p.Gap || p.TxKbps == nil:
		return "gap"
	case p.Estimated:
		return "estimated"
	case p.OutsideKbps != nil:
		return p.OutsideKbps.Rounded() + " outside the limit"
	}
	return ""
}

func seconds(n float64) string {
	if n == 0 {
		return ""
	}
	return max(time.Duration(n*float64(time.Second)).Round(time.Second), time.Second).String()
}

// localTime is in the zone in which --from and --to are read.
func localTime(t time.Time) string { return t.Local().Format(time.RFC3339) }

func newGetEvents(r *remote) *cobra.Command {
	var filter client.EventFilter
	var flags periodFlags
	var limit uint
	cmd := &cobra.Command{
		Use: "events", Aliases: []string{"event"}, Short: "List what has happened to policies, hosts and devices, newest first",
		Example: "  qpacer get events --from 22:00 --to 06:00\n  qpacer get events --policy noisy\n  qpacer get events --kind finding --host gpu-1",
		Args:    arguments(0, 0),
		RunE: r.run(func([]string) (err error) {
			filter.Period, err = flags.period(time.Now())
			if err != nil {
				return err
			}
			return fetchList(r, "events", limit, func(page client.Page) (wire.List[wire.Event], error) { return r.api.Events(r.ctx, filter, page) }, eventTable)
		}),
	}
	flags.add(cmd, "")
	cmd.Flags().StringVar(&filter.Kind, "kind", "", "only these `KINDS`, separated by commas: policy, finding, or one such as policy.expire")
	completeFlag(cmd, "kind", wire.EventKinds...)
	cmd.Flags().StringVar(&filter.Host, "host", "", "only this `HOST`'s, or HOST/DEVICE's")
	cmd.Flags().StringVar(&filter.Policy, "policy", "", "only this `POLICY`'s")
	cmd.Flags().UintVar(&limit, "limit", eventLimitDefault, "show only the newest `N`, or with 0 all")
	return cmd
}

func eventTable(events []wire.Event) *terminal.Table {
	table := terminal.NewTable("TIME", "KIND", "SUBJECT", "DETAIL")
	for _, e := range events {
		table.Row(localTime(e.Time), e.Kind, cmp.Or(e.Policy, strings.TrimSuffix(e.Host+"/"+e.Device, "/")), e.Detail)
	}
	return table
}

func (r *remote) listDeletedPolicies(owner string) error {
	list := func(page client.Page) (wire.List[wire.Policy], error) {
		return r.api.DeletedPolicies(r.ctx, owner, page)
	}
	return fetchList(r, "deleted policies", 0, list, func(policies []wire.Policy) *terminal.Table {
		table := terminal.NewTable("NAME", "RATE", "SCOPE", "QPS", "DEVICES", "HELD BY", "REMOVED", "BY")
		for _, p := range policies {
			by := p.Deleted.Actor
			if p.Deleted.Expired {
				by = "expiry"
			}
			var heldBy terminal.Text
			if hosts := p.Deleted.HeldBy; hosts > 0 {
				heldBy = terminal.Red.Of(plan.Count(hosts, "host"))
			}
			table.Row(p.Name, p.Rate, p.Scope, p.QPSelector, p.DeviceSelector, heldBy, localTime(p.Deleted.Time), by)
		}
		return table
	})
}
