package terminal

import (
	"encoding/csv"
	"strconv"
	"strings"
)

// CSV writes a table as comma-separated values.
func (w *Writer) CSV(t *Table) {
	var text strings.Builder
	sheet := csv.NewWriter(&text)
	for _, row := range t.rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cell != emptyCell {
				cells[i] = notAFormula(cell.Value)
			}
		}
		_ = sheet.Write(cells) // a Builder takes every write
	}
	sheet.Flush()
	w.write(text.String())
}

// notAFormula marks text that a spreadsheet would otherwise run.
func notAFormula(cell string) string {
	if _, err := strconv.ParseFloat(cell, 64); err == nil {
		return cell
	}
	if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
		return "'" + cell
	}
	return cell
}
