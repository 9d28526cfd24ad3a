// Package strictyaml reads YAML and JSON files into structs. What YAML's own decoder would drop or
// misread in silence, it refuses with the line, the key and the fix.
package strictyaml

import (
	"bytes"
	"errors"
	"io"
	"iter"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Format is what differs among kinds of file.
type Format struct {
	// MaxValues bounds the values that are read from a file, so that its aliases cannot make a small one huge.
	MaxValues int
	// Signed and Hex allow whole numbers such as -3 and 0x14e4.
	Signed, Hex bool
}

// file is what the entries of one file share.
type file struct {
	Format
	values int
	bangs  map[position]bool
}

// position is a line and a column, as a node has them.
type position [2]int

// Read visits a file's YAML documents or JSON values, but for empty ones. Errors call each by name. A parsed
// document is many times the size of its text, so the next is parsed only after the visit.
func (f Format) Read(name string, data []byte, visit func(Entry) error) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return err
	}
	text = unpasted(text)
	whole := Entry{file: &file{Format: f, bangs: loneBangs(text)}}
	for root, err := range roots(text) {
		if err != nil {
			return explainSyntax(text, err)
		}
		document, err := whole.inner(name, root.Line, root)
		if err == nil && !document.IsNull() {
			err = visit(document)
		}
		if err != nil {
			return explainValue(text, err)
		}
	}
	return nil
}

func roots(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		if values, isJSON := parseJSON(text); isJSON {
			for len(values) > 0 && yield(values[0], nil) {
				values = values[1:]
			}
			return
		}
		for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
			var document yaml.Node
			if err := decoder.Decode(&document); err != nil {
				if !errors.Is(err, io.EOF) {
					yield(nil, err)
				}
				return
			}
			if !yield(document.Content[0], nil) {
				return
			}
		}
	}
}

// loneBangs finds each "! ". At the start of a value YAML drops it without a trace, which would turn the
// selector "! tenant" into its opposite.
func loneBangs(text []byte) map[position]bool {
	found := map[position]bool{}
	at := position{1, 0}
	for offset, r := range string(text[:bytes.LastIndex(text, []byte("! "))+1]) {
		at[1]++
		if r == '\n' {
			at = position{at[0] + 1, 0}
		} else if r == '!' && text[offset+1] == ' ' {
			found[at] = true
		}
	}
	return found
}
