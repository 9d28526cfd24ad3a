package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/internal/timespec"
	"qpacer/rdma"
	"qpacer/wire"
)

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

// history gets every page. Later pages ask for the range that the first one covered, so that all are of one time.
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
	m := s.Missing
	switch {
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
			// The time before a series' first usage is not a gap, so it is left out. Days are few, and get empty rows.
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

// seconds spells a measured time to the second. It is "" for none, and never less than 1s otherwise.
func seconds(n float64) string {
	if n == 0 {
		return ""
	}
	return max(time.Duration(n*float64(time.Second)).Round(time.Second), time.Second).String()
}

// termsTable says what a report's policies were when they last governed its QPs.
func termsTable(items []wire.Series) *terminal.Table {
	table := terminal.NewTable("POLICY", "RATE", "SCOPE", "PRIORITY", "ENDED")
	for _, s := range items {
		if s.Terms != nil {
			table.Row(s.Value, s.Terms.Rate, s.Terms.Scope, s.Terms.Priority, ending(s.Terms))
		}
	}
	return table
}

func ending(terms *wire.Terms) string {
	switch {
	case terms.Ended == nil:
		return ""
	case terms.Expired:
		return "expired " + localTime(*terms.Ended)
	}
	return "deleted " + localTime(*terms.Ended)
}
