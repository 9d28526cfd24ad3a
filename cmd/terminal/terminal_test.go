package terminal

import (
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

func TestPrintfEscapesEveryArgument(t *testing.T) {
	var out strings.Builder
	w := &Writer{out: &out, colour: true}
	w.Printf("%s %v %s %3d\n", "a\x1b[2J\n\xff", errors.New("\u202eb\u009b"), Red.Of("\r日本"), 7)
	if want := `a\x1b[2J\n� \u202eb\u009b ` + "\x1b[31m\\r日本\x1b[0m   7\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestTableAlignsWhatShows(t *testing.T) {
	table := NewTable("NAME", "N")
	table.Row(Green.Of("日本語"), 1)
	table.Row("a\tb", "")
	var out strings.Builder
	New(&out).Table(table)
	if want := "NAME    N\n日本語  1\na\\tb    -\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestFrameStopsAtTheLastRow(t *testing.T) {
	var out strings.Builder
	New(&out).Frame(func(w *Writer) {
		for row := range 100 {
			w.Printf("row %d\n", row)
		}
	})
	if got := out.String(); strings.Count(got, "\n") != 23 || !strings.Contains(got, "row 23") {
		t.Errorf("a screen of 24 rows got %q", got)
	}
}

func TestCutCountsOnlyWhatShows(t *testing.T) {
	const line = "日本 \x1b[31m60Gbps\x1b[0m ok"
	for columns, want := range map[int]string{14: line, 8: "日本 \x1b[31m60\x1b[0m…", 4: "日\x1b[31m\x1b[0m…"} {
		if got := cut(line, columns); got != want {
			t.Errorf("%d columns: got %q, want %q", columns, got, want)
		}
	}
}

func TestYAMLQuotesWhatOlderReadersWouldMisread(t *testing.T) {
	var out strings.Builder
	if err := YAMLItems(New(&out), []string{"no", "12:30", "1.10", "null", "5Gbps", "a=b"}); err != nil {
		t.Fatal(err)
	}
	if want := "items:\n- \"no\"\n- \"12:30\"\n- \"1.10\"\n- \"null\"\n- 5Gbps\n- a=b\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func FuzzDataReadsBackAndHidesNothing(f *testing.F) {
	for _, seed := range []string{"", "a\x1b[2J\x7f\u0085\u009b", "a\u202e\u2028\ufeff\uffff\U000e0041", "a\nb\n", "a: #b ", `a\u202e`, "👩‍💻\u00a0", "<<"} {
		f.Add(seed)
	}
	type record struct {
		Text   string `json:"text"`
		Number uint64 `json:"number"`
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip()
		}
		for name, format := range map[string]struct {
			write func(*Writer, any) error
			read  func([]byte, any) error
		}{"JSON": {(*Writer).JSON, json.Unmarshal}, "YAML": {(*Writer).YAML, yaml.Unmarshal}} {
			var out strings.Builder
			var got record
			want := record{text, math.MaxUint64}
			err := errors.Join(format.write(New(&out), want), format.read([]byte(out.String()), &got))
			if err != nil || got != want || strings.ContainsFunc(strings.ReplaceAll(out.String(), "\n", ""), hidden) {
				t.Errorf("%s: %q was written as %q and read as %#v: %v", name, text, &out, got, err)
			}
		}
	})
}
