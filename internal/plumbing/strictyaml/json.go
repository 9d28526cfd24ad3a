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

const maxJSONDepth = 100

// parseJSON reports whether the text is nothing but JSON values, and returns them as YAML's nodes. YAML's
// parser refuses some JSON: a tab before a value, values with no "---" between them, and some escapes.
func parseJSON(text []byte) ([]*yaml.Node, bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	open := []*yaml.Node{{}}
	line := 1
	for len(open) <= maxJSONDepth {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return open[0].Content, errors.Is(err, io.EOF) && len(open) == 1 && utf8.Valid(text)
		}
		line += bytes.Count(text[from:decoder.InputOffset()], []byte("\n"))
		parent := open[len(open)-1]
		node := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
		switch _, isString := token.(string); {
		case token == json.Delim('}') || token == json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case token == json.Delim('{'):
			node.Kind, open = yaml.MappingNode, append(open, node)
		case token == json.Delim('['):
			node.Kind, open = yaml.SequenceNode, append(open, node)
		case isString:
			node.Value = fmt.Sprint(token)
			node.Style = yaml.DoubleQuotedStyle
		case token == nil:
			node.Value = "null"
		default:
			node.Value = fmt.Sprint(token)
		}
		parent.Content = append(parent.Content, node)
	}
	return nil, false
}
