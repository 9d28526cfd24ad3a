package simapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxFleetBytes bounds a fleet file.
	MaxFleetBytes = 16 << 20
	// maxNodes bounds its keys and values with aliases spelt out, so that a small file cannot grow huge.
	maxNodes = 4_000_000
)

// ParseFleet reads and checks a fleet file in YAML or JSON. Several YAML documents make one fleet.
// An error names the line, the key and the fix.
func ParseFleet(data []byte) (Fleet, error) {
	if len(data) > MaxFleetBytes {
		return Fleet{}, fmt.Errorf("the fleet file is over %d MiB: fold like hosts and QPs with count", MaxFleetBytes>>20)
	}
	var fleet Fleet
	reader := &nodeReader{fields: map[reflect.Type][]reflect.StructField{}}
	nodes, anchored := 0, map[*yaml.Node]int{}
	hostNodes := &yaml.Node{Kind: yaml.SequenceNode, Line: 1}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Fleet{}, fmt.Errorf("%.200s: check that the file is YAML or JSON in UTF-8 with no prompt or code fence around it, that it uses plain spaces, not tabs or no-break spaces, and that its quotes and brackets close",
				strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if nodes += countNodes(&document, anchored); nodes > maxNodes {
			return Fleet{}, fmt.Errorf("line %d: with its aliases spelt out, the file has over %d keys and values: fold like hosts and QPs with count, and let no anchor hold its own alias",
				document.Line, maxNodes)
		}
		var part Fleet
		if err := reader.read(document.Content[0], reflect.ValueOf(&part).Elem(), "the fleet file"); err != nil {
			return Fleet{}, err
		}
		if len(part.Hosts) > 0 {
			fleet.Hosts = append(fleet.Hosts, part.Hosts...)
			if hosts := child(document.Content[0], "hosts"); hosts != nil {
				hostNodes.Content = append(hostNodes.Content, hosts.Content...)
			}
		}
	}
	if _, err := layOut(fleet); err != nil {
		path, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hosts"), ": ")
		return Fleet{}, fmt.Errorf("line %d: %w", lineOf(hostNodes, path), err)
	}
	return fleet, nil
}

// countNodes counts as if aliases were spelt out, up to just over maxNodes, but visits each node once.
func countNodes(node *yaml.Node, anchored map[*yaml.Node]int) int {
	if node.Kind == yaml.AliasNode {
		if count, closed := anchored[node.Alias]; closed {
			return count
		}
		return maxNodes + 1 // it stands inside its own anchor, so it never ends
	}
	count := 1
	for _, inner := range node.Content {
		count = min(count+countNodes(inner, anchored), maxNodes+1)
	}
	if node.Anchor != "" {
		anchored[node] = count
	}
	return count
}

// lineOf follows a path such as "[0].devices[1].model" as far as the file has it.
func lineOf(node *yaml.Node, path string) int {
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		next := child(node, step)
		if next == nil {
			break
		}
		node = next
	}
	return node.Line
}

// child is a list's item or a mapping's value, or nil.
func child(node *yaml.Node, step string) *yaml.Node {
	if index, err := strconv.Atoi(step); err == nil && index < len(node.Content) {
		return resolve(node.Content[index])
	}
	for i := 1; i < len(node.Content); i += 2 {
		if node.Content[i-1].Value == step {
			return resolve(node.Content[i])
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
