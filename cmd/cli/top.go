package cli

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/control/plan"
	"qpacer/rdma"
	"qpacer/wire"
)

const (
	topIntervalDefault = 2 * time.Second
	topIntervalLeast   = 100 * time.Millisecond
	// topTextColumns is what a row needs besides its bar, with short names.
	topTextColumns = 62
	topBarMost     = 40
)

// usageQuery is the flags of top and get usage.
type usageQuery struct {
	by     string
	filter client.Filter
}

func (q *usageQuery) addFlags(r *remote, cmd *cobra.Command) {
	cmd.Flags().StringVar(&q.by, "by", "tenant", "the `LABEL` to sum by: a QP's, device's or host's, or host, device, driver, model or type")
	completeFlag(cmd, "by", slices.Concat([]string{"tenant", rdma.KeyType}, rdma.DeviceKeys)...)
	r.addFilterFlags(cmd, &q.filter)
}

// reading is one look at the fleet.
type reading struct {
	Time  time.Time  `json:"time"`
	Fleet wire.Fleet `json:"fleet"`
	// Findings is how many are open.
	Findings int           `json:"findings"`
	By       string        `json:"by"`
	Usage    []wire.Usage  `json:"usage"`
	Budgets  []wire.Policy `json:"budgets"`
	// Note says why the filter picks nothing.
	Note string `json:"note,omitempty"`
}

func newTop() *cobra.Command {
	var query usageQuery
	var once bool
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Watch measured rates against their limits",
		Long: `Show what each tenant sends against the sum of its QPs' limits, busiest first, and what each budget has
granted and used. Rates are those of the hosts' last report interval, and a + marks a sum that leaves
out some QPs. A ~ marks an estimate from packet counts. On a terminal it redraws until q or Ctrl-C;
elsewhere it prints once.`,
		Example: `  qpacer top
  qpacer top --by host --qps tenant=batch
  qpacer top --once -o json`,
		Args: arguments(0, 0),
	}
	r := newRemote(cmd)
	cmd.RunE = r.run(func([]string) error {
		if interval < topIntervalLeast {
			return misuse("--interval: give at least %s", topIntervalLeast)
		}
		live := !once && r.format == asTable && r.stdout.IsTerminal()
		first, err := r.read(query, live)
		if err != nil {
			return err
		}
		if live {
			r.watch(query, first, interval)
			return nil
		}
		return show(r, first, func() { first.write(r.stdout, many) })
	})
	query.addFlags(r, cmd)
	cmd.Flags().BoolVar(&once, "once", false, "print once, also on a terminal")
	durationFlag(cmd.Flags(), &interval, "interval", topIntervalDefault, "how often to redraw")
	return cmd
}

// read takes a reading: for a screen, only of the first page of sums, which is more than fits.
func (r *remote) read(query usageQuery, forScreen bool) (now reading, err error) {
	now = reading{Time: time.Now(), By: query.by}
	now.Fleet, err = r.api.Fleet(r.ctx)
	if err != nil {
		return now, err
	}
	findings, err := r.api.Findings(r.ctx, "", client.Page{Limit: 1})
	if err != nil && !client.Is(err, wire.Forbidden) { // a tenant is shown none
		return now, err
	}
	now.Findings = findings.Total

	usage := keepingNote(r.usage(query.by, query.filter), &now.Note)
	now.Usage, err = client.Collect(func(page client.Page) (wire.List[wire.Usage], error) {
		list, err := usage(page)
		if forScreen {
			list.Next = ""
		}
		return list, err
	})
	if err != nil {
		return now, err
	}

	now.Budgets, err = client.Collect(r.policies(""))
	now.Budgets = slices.DeleteFunc(now.Budgets, func(p wire.Policy) bool {
		isFilteredOut := query.filter.Policy != "" && p.Name != query.filter.Policy
		return p.Status.BudgetStatus == nil || isFilteredOut
	})
	return now, err
}

// watch redraws until the user quits. While the server is away it keeps the last reading, and says so.
func (r *remote) watch(query usageQuery, last reading, interval time.Duration) {
	var leave func()
	r.ctx, leave = r.stdout.FullScreen(r.ctx, os.Stdin)
	defer leave()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()

	var failure error
	for r.ctx.Err() == nil {
		r.stdout.Frame(func(w *terminal.Writer) {
			if failure != nil {
				w.Printf("%s\n", terminal.Red.Of(fmt.Sprintf("Stale, from %s: %v", ago(last.Time), r.advise(failure))))
			} else {
				w.Printf("%s\n", terminal.Dim.Of(last.Time.Format(time.TimeOnly)+"  q quits"))
			}
			_, rows := w.Size()
			last.write(w, rows-1)
		})
		select {
		case <-r.ctx.Done():
		case <-resized:
		case <-ticker.C:
			var next reading
			next, failure = r.read(query, true)
			if failure == nil {
				last = next
			}
		}
	}
}

// write fits the reading into so many rows, of which budgets get a third at most.
func (now reading) write(w *terminal.Writer, rows int) {
	columns, _ := w.Size()
	bar := min(max(columns-topTextColumns, 0), topBarMost)
	now.writeSummary(w)

	const (
		summaryRows       = 2
		headingRows       = 1
		budgetHeadingRows = 2
	)
	budgets := fit(now.Budgets, rows/3)
	rows -= summaryRows + headingRows
	if len(budgets) > 0 {
		rows -= budgetHeadingRows + len(budgets)
		if len(budgets) < len(now.Budgets) {
			rows-- // for the line that says so
		}
	}
	sums := fit(now.Usage, rows)

	w.Table(usageTable(now.By, sums, bar))
	writeLeftOut(w, len(sums) < len(now.Usage))
	if now.Note != "" {
		w.Printf("Note: %s.\n", now.Note)
	}
	if len(budgets) > 0 {
		w.Printf("\n")
		w.Table(budgetTable(budgets))
		writeLeftOut(w, len(budgets) < len(now.Budgets))
	}
}

func (now reading) writeSummary(w *terminal.Writer) {
	w.Printf("%d of %d hosts connected", now.Fleet.HostsConnected, now.Fleet.HostsWithAgent())
	if now.Fleet.HostsWithoutAgent > 0 {
		w.Printf(", %d more with no agent", now.Fleet.HostsWithoutAgent)
	}
	w.Printf(", %d devices, %d QPs", now.Fleet.Devices, now.Fleet.QPs)
	if now.Findings > 0 {
		w.Printf(", %s", terminal.Yellow.Of(plan.Count(now.Findings, "finding")))
	}
	w.Printf("\n\n")
}

// fit returns the items that fit in so many rows, with one to spare if some do not.
func fit[T any](items []T, rows int) []T {
	if len(items) <= rows {
		return items
	}
	return items[:max(rows-1, 0)]
}

func writeLeftOut(w *terminal.Writer, some bool) {
	if some {
		w.Printf("%s\n", terminal.Dim.Of("... more with --once"))
	}
}
