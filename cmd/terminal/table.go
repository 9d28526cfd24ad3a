package terminal

import (
	"fmt"
	"strings"

	"github.com/mattn/go-runewidth"
)

const columnGap = 2

var emptyCell = Dim.Of("-")

// Table is rows to align. The zero Table has no heading.
type Table struct {
	// Indent stands before each row.
	Indent string
	rows   [][]Text
}

// NewTable returns a table with these column names.
func NewTable(names ...string) *Table {
	heading := make([]Text, len(names))
	for i, name := range names {
		heading[i] = Bold.Of(Escape(name))
	}
	return &Table{rows: [][]Text{heading}}
}

// Row adds a row of Text, or of whatever fmt prints. An empty cell is a dash, so that awk finds its columns.
func (t *Table) Row(cells ...any) {
	row := make([]Text, len(cells))
	for i, cell := range cells {
		text, _ := cell.(Text)
		row[i] = text.Style.Of(Escape(fmt.Sprint(cell)))
		if row[i].Value == "" {
			row[i] = emptyCell
		}
	}
	t.rows = append(t.rows, row)
}

// Table writes a table.
func (w *Writer) Table(t *Table) {
	var widths []int
	for _, row := range t.rows {
		for len(widths) < len(row) {
			widths = append(widths, 0)
		}
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(cell.Value))
		}
	}

	var text strings.Builder
	for _, row := range t.rows {
		text.WriteString(t.Indent)
		for i, cell := range row {
			text.WriteString(w.paint(cell.Style, cell.Value))
			if i < len(row)-1 {
				padding := widths[i] - runewidth.StringWidth(cell.Value) + columnGap
				text.WriteString(strings.Repeat(" ", padding))
			}
		}
		text.WriteByte('\n')
	}
	w.write(text.String())
}

// Bar draws a part of a whole in so many columns. It is full only when the part is the whole.
func Bar(part, whole uint64, columns int) string {
	filled := 0
	if whole > 0 {
		filled = int(float64(min(part, whole)) / float64(whole) * float64(columns))
	}
	return strings.Repeat("█", filled) + strings.Repeat("·", columns-filled)
}
