package terminal

import (
	"strings"
	"testing"
)

func TestCSVKeepsTextAsText(t *testing.T) {
	table := NewTable("a", "b", "c")
	table.Row("", -5, Red.Of(`x, "y"`))
	table.Row("=1+1", " @sum(a1)", "two\nlines\x1b")
	var out strings.Builder
	New(&out).CSV(table)
	want := "a,b,c\n" + `,-5,"x, ""y"""` + "\n" + `'=1+1,' @sum(a1),two\nlines\x1b` + "\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", out.String(), want)
	}
}
