// Package strictyaml reads YAML and JSON files into structs. What YAML's own decoder would drop or
// misread in silence, it refuses with the line, the key and the fix.
package strictyaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// bytesPerNode makes a long text count as several values, as each alias of it is read anew.
const bytesPerNode = 256

// Format is what differs among kinds of file.
type Format struct {
	// MaxNodes bounds a file's keys and values with aliases spelt out, so that a small file cannot grow huge.
	MaxNodes int
	// Signed and Hex allow whole numbers such as -3 and 0x14e4.
	Signed, Hex bool
}

// Documents parses a file's YAML documents or JSON values, but for empty ones. An alias is replaced
// by the node that it names.
func (f Format) Documents(data []byte) ([]*yaml.Node, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	text = respellJSON(text)
	l := linker{tooMany: f.MaxNodes + 1, sizes: map[*yaml.Node]int{}, bangs: loneBangs(text)}
	var documents []*yaml.Node
	for decoder, size := yaml.NewDecoder(bytes.NewReader(text)), 0; ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("%.200s: check that the file is YAML or JSON in UTF-8 with no prompt or code fence around it, that it uses plain spaces, not tabs or no-break spaces, and that its quotes and brackets close",
				strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if size += l.link(&document); size > f.MaxNodes {
			return nil, fmt.Errorf("line %d: with its aliases spelt out, the file has over %d keys and values: use fewer, and let no anchor hold its own alias", document.Line, f.MaxNodes)
		}
		if root := document.Content[0]; !IsNull(root) {
			documents = append(documents, root)
		}
	}
}

// IsNull reports whether a node has no value.
func IsNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// position is a line and a column, as a node has them.
type position [2]int

type linker struct {
	tooMany int
	// sizes holds each anchor that has been read to its end.
	sizes map[*yaml.Node]int
	bangs map[position]bool
}

// link replaces the aliases below a node and restores its lone "!" tags. It returns the node's size
// with aliases spelt out, up to tooMany, but visits each node once.
func (l linker) link(node *yaml.Node) int {
	if l.bangs[position{node.Line, node.Column}] {
		node.Tag, node.Style = "!", node.Style|yaml.TaggedStyle
	}
	size := 1 + len(node.Value)/bytesPerNode
	for i, inner := range node.Content {
		if inner.Kind != yaml.AliasNode {
			size += l.link(inner)
		} else if known, ended := l.sizes[inner.Alias]; ended {
			node.Content[i], size = inner.Alias, size+known
		} else {
			return l.tooMany // it stands inside its own anchor, so it never ends
		}
		size = min(size, l.tooMany)
	}
	if node.Anchor != "" {
		l.sizes[node] = size
	}
	return size
}

// loneBangs finds each "! ". At the start of a value YAML drops it without a trace, which would turn the
// selector "! tenant" into its opposite.
func loneBangs(text []byte) map[position]bool {
	found, at := map[position]bool{}, position{1, 0}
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
