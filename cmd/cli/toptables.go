package cli

import (
	"cmp"
	"fmt"
	"strings"

	"qpacer/cmd/terminal"
	"qpacer/internal/wording"
	"qpacer/rdma"
	"qpacer/wire"
)

// overLimitPercent is the use of a limit past which it is shown in red. It leaves room for a burst and for the
// jitter of a measurement.
const overLimitPercent = 105

// usageTable draws each sum against the busiest in a bar of so many columns, if not 0.
func usageTable(by string, sums []wire.Usage, bar int) *terminal.Table {
	heading := []string{strings.ToUpper(by), "TX", "LIMIT", "USE", "LIMITED", "RX"}
	if bar > 0 {
		heading = append(heading, "TX SHARE")
	}
	table := terminal.NewTable(heading...)
	for _, sum := range sums {
		var use terminal.Text
		if sum.TxKbps != nil && sum.Comparable() {
			use = percent(*sum.TxKbps, sum.LimitKbps)
		}
		row := []any{cmp.Or(sum.Value, "(none)"), measuredSum(sum.TxKbps, sum), limitSum(sum), use, limitedQPs(sum), measuredSum(sum.RxKbps, sum)}
		if bar > 0 {
			var share string
			// The first is the busiest, so if it is not measured the others are idle.
			if sum.TxKbps != nil && sums[0].TxKbps != nil {
				share = terminal.Bar(uint64(*sum.TxKbps), uint64(*sums[0].TxKbps), bar)
			}
			row = append(row, terminal.Cyan.Of(share))
		}
		table.Row(row...)
	}
	return table
}

// measuredSum and limitSum end in + where they leave out some of the QPs.
func measuredSum(rate *rdma.Kbps, sum wire.Usage) string {
	switch {
	case rate == nil && sum.StaleQPs > 0:
		return "stale"
	case rate == nil:
		return "unknown"
	case sum.MeasuredQPs < sum.QPs:
		return marked(rate, sum.Estimated) + "+"
	}
	return marked(rate, sum.Estimated)
}

func limitSum(sum wire.Usage) string {
	switch {
	case sum.LimitedQPs == 0:
		return ""
	case sum.LimitedQPs < sum.QPs:
		return sum.LimitKbps.Rounded() + "+"
	}
	return sum.LimitKbps.Rounded()
}

func limitedQPs(sum wire.Usage) string {
	text := fmt.Sprintf("%d/%d", sum.LimitedQPs, sum.QPs)
	if sum.ResidualQPs > 0 {
		text += fmt.Sprintf(" (%d residual)", sum.ResidualQPs)
	}
	return text
}

func budgetTable(budgets []wire.Policy) *terminal.Table {
	table := terminal.NewTable("BUDGET", "SCOPE", "STATE", "TOTAL", "GRANTED", "USED", "USE", "OVER")
	for _, p := range budgets {
		b := p.Status.BudgetStatus
		use := terminal.Text{}
		over := "unknown"
		if b.UsedKbps != nil && b.StaleQPs == 0 {
			use = percent(*b.UsedKbps, b.BudgetKbps)
		}
		if b.OvercommitKbps != nil {
			over = limit(*b.OvercommitKbps)
		}
		table.Row(p.Name, wording.SharingCell(&p.Spec), stateText(p.Status.State), b.BudgetKbps, b.GrantedKbps.Rounded(), budgetUsed(b.UsedKbps, b.StaleQPs), use, terminal.Red.Of(over))
	}
	return table
}

func percent(used, limit rdma.Kbps) terminal.Text {
	if limit == 0 {
		return terminal.Text{}
	}
	share := 100 * float64(used) / float64(limit)
	style := terminal.Green
	if share > overLimitPercent {
		style = terminal.Red
	}
	return style.Of(fmt.Sprintf("%.0f%%", share))
}
