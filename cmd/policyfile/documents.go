package policyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// documents parses a stream of JSON values, or of YAML documents. JSON has a parser of its own because
// YAML's refuses some of it, such as the surrogate pairs that Python writes.
func documents(text []byte) ([]*yaml.Node, error) {
	if nodes, err := jsonDocuments(text); err == nil {
		return nodes, nil
	}
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nil, fmt.Errorf("%.200s: check that the file is YAML or JSON in UTF-8 with no prompt or code fence around it, that it is indented with plain spaces, and that its quotes and brackets close",
				strings.TrimPrefix(err.Error(), "yaml: "))
		}
		nodes = append(nodes, document.Content[0])
	}
}

func jsonDocuments(text []byte) ([]*yaml.Node, error) {
	// A key given twice is left for the reader to report, with its line.
	decoder := jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true))
	open := []*yaml.Node{{}}
	for line, offset := 1, int64(0); ; offset = decoder.InputOffset() {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return open[0].Content, nil
		} else if err != nil {
			return nil, err
		}
		line += bytes.Count(text[offset:decoder.InputOffset()], []byte("\n"))
		parent, node := open[len(open)-1], &yaml.Node{Kind: yaml.ScalarNode, Value: token.String(), Line: line}
		switch token.Kind() {
		case '}', ']':
			open = open[:len(open)-1]
			continue
		case '{':
			node.Kind, open = yaml.MappingNode, append(open, node)
		case '[':
			node.Kind, open = yaml.SequenceNode, append(open, node)
		case '"':
			node.Style = yaml.DoubleQuotedStyle
		}
		parent.Content = append(parent.Content, node)
	}
}

// position is a line and a column, as a node has them.
type position [2]int

// loneBangs finds each "! ". At the start of a value YAML drops it without a trace, which would turn the
// selector "! tenant" into its opposite.
func loneBangs(text []byte) map[position]bool {
	found, at := map[position]bool{}, position{1, 0}
	for offset, r := range string(text) {
		at[1]++
		if r == '\n' {
			at = position{at[0] + 1, 0}
		} else if r == '!' && bytes.HasPrefix(text[offset:], []byte("! ")) {
			found[at] = true
		}
	}
	return found
}
