package strictyaml

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// maxJSONDepth bounds the nesting that parseJSON follows. Deeper text is left to YAML's parser.
const maxJSONDepth = 100

// parseJSON reports whether the text is nothing but JSON values, and returns them as YAML's nodes. YAML's
// parser refuses some JSON: a tab before a value, values with no "---" between them, and some escapes.
func parseJSON(text []byte) ([]*yaml.Node, bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()

	// open holds the objects and lists that have begun and not ended, after a root that collects the values.
	root := &yaml.Node{}
	open := []*yaml.Node{root}
	line := 1
	for len(open) <= maxJSONDepth {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			endedCleanly := errors.Is(err, io.EOF) && len(open) == 1
			return root.Content, endedCleanly && utf8.Valid(text)
		}
		line += bytes.Count(text[from:decoder.InputOffset()], []byte("\n"))

		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}

		node := nodeOf(token, line)
		parent := open[len(open)-1]
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
	return nil, false
}

// nodeOf returns the node that a token begins: an empty mapping, an empty list or a scalar.
func nodeOf(token json.Token, line int) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
	text, isString := token.(string)
	switch {
	case token == json.Delim('{'):
		node.Kind = yaml.MappingNode
	case token == json.Delim('['):
		node.Kind = yaml.SequenceNode
	case isString:
		node.Value = text
		node.Style = yaml.DoubleQuotedStyle
	case token == nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node
}
