package cli

import (
	"strconv"

	"qpacer/client"
	"qpacer/cmd/terminal"
	"qpacer/rdma"
	"qpacer/wire"
)

// reportSheet is a report for a spreadsheet: plain numbers under the API's names, in a row for each item or,
// with a step, for each of its points.
func reportSheet(query client.HistoryQuery, report wire.History) *terminal.Table {
	if query.Step != 0 {
		return pointSheet(query.By, report.Items)
	}
	sheet := terminal.NewTable(query.By, "from", "to", "tx_bytes", "gap_bytes", "tx_kbps", "peak_kbps", "limit_kbps", "limited_seconds", "estimated", "outside_bytes", "missing_hosts")
	for _, s := range report.Items {
		missingHosts := 0
		if s.Missing != nil {
			missingHosts = s.Missing.Hosts
		}
		sheet.Row(s.Value, localTime(report.From), localTime(report.To), s.TxBytes, s.GapBytes,
			plainKbps(s.TxKbps), plainKbps(s.PeakKbps), plainKbps(s.LimitKbps), plainSeconds(s.LimitedSeconds), s.Estimated, s.OutsideBytes, missingHosts)
	}
	return sheet
}

func pointSheet(by string, items []wire.Series) *terminal.Table {
	sheet := terminal.NewTable(by, "time", "tx_bytes", "tx_kbps", "limit_kbps", "limited_seconds", "estimated", "gap", "outside_kbps")
	for _, s := range items {
		for _, p := range s.Points {
			sheet.Row(s.Value, localTime(p.Time), p.TxBytes, plainKbps(p.TxKbps), plainKbps(p.LimitKbps), plainSeconds(p.LimitedSeconds), p.Estimated, p.Gap, plainKbps(p.OutsideKbps))
		}
	}
	return sheet
}

func plainKbps(rate *rdma.Kbps) string {
	if rate == nil {
		return ""
	}
	return strconv.FormatUint(uint64(*rate), 10)
}

func plainSeconds(seconds float64) string { return strconv.FormatFloat(seconds, 'f', -1, 64) }
