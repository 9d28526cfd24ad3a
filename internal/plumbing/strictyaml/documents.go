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
	// values counts those read so far, against MaxValues.
	values int
	// bangs holds the position of each "! " in the text. See loneBangs.
	bangs map[position]bool
}

// position is a line and a column, as a node has them.
type position struct{ line, column int }

// Read visits each of a file's YAML documents or JSON values that is not empty. name is what errors call a
// document, such as "a policy". A parsed document is many times the size of its text, so the next is parsed only after the visit.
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

// roots yields the top node of each JSON value or YAML document in the text. It ends after an error.
func roots(text []byte) iter.Seq2[*yaml.Node, error] {
	return func(yield func(*yaml.Node, error) bool) {
		if values, isJSON := parseJSON(text); isJSON {
			for _, value := range values {
				if !yield(value, nil) {
					return
				}
			}
			return
		}

		decoder := yaml.NewDecoder(bytes.NewReader(text))
		for {
			var document yaml.Node
			err := decoder.Decode(&document)
			if errors.Is(err, io.EOF) {
				return
			}
			if err != nil {
				yield(nil, err)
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
	at := position{line: 1}
	throughLastBang := text[:bytes.LastIndex(text, []byte("! "))+1]
	for offset, r := range string(throughLastBang) {
		at.column++
		if r == '\n' {
			at = position{line: at.line + 1}
		} else if r == '!' && text[offset+1] == ' ' {
			found[at] = true
		}
	}
	return found
}
