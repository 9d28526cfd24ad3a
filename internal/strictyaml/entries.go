package strictyaml

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

const maxMergeDepth = 16

// Entry is a value, with the key and the line that its errors name.
type Entry struct {
	Key   string
	Line  int
	Value *yaml.Node
}

// Named is the entry of a document or of a list's item, which has no key of its own.
func Named(name string, value *yaml.Node) Entry { return Entry{name, value.Line, value} }

// Errorf returns an error that starts with the line and the key.
func (e Entry) Errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s: %w", e.Line, e.Key, fmt.Errorf(format, args...))
}

func (e Entry) mistake(want string) error {
	found := map[yaml.Kind]string{yaml.MappingNode: "a mapping", yaml.SequenceNode: "a list"}[e.Value.Kind]
	return e.Errorf("give %s, not %s", want, cmp.Or(found, fmt.Sprintf("%.40q", e.Value.Value)))
}

// Items lists a list's values.
func (e Entry) Items() ([]*yaml.Node, error) {
	if e.Value.Kind != yaml.SequenceNode {
		return nil, e.mistake(`a list, in brackets or with "- " before each item`)
	}
	return e.Value.Content, nil
}

// Entries lists a mapping's keys, and after them those that "<<" adds.
func (e Entry) Entries() ([]Entry, error) { return e.entries(0) }

func (e Entry) entries(depth int) ([]Entry, error) {
	if e.Value.Kind != yaml.MappingNode {
		return nil, e.mistake(`keys and values, each as "key: value"`)
	} else if depth > maxMergeDepth {
		return nil, e.Errorf("with its aliases spelt out, the file merges over %d deep: spell some out", maxMergeDepth)
	}
	var merged []*yaml.Node
	entries, seen := make([]Entry, 0, len(e.Value.Content)/2), map[string]bool{}
	for pair := range slices.Chunk(e.Value.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case seen[key.Value]:
			return nil, fmt.Errorf(`line %d: the key %.80q is given twice: keep one, or put "---" between two documents`, key.Line, key.Value)
		case key.ShortTag() != "!!merge":
			entries = append(entries, Entry{key.Value, key.Line, value})
		case value.Kind == yaml.SequenceNode && value.Anchor == "": // YAML merges no alias of a list
			merged = value.Content
		default:
			merged = pair[1:]
		}
		seen[key.Value] = true
	}
	for _, other := range merged {
		inherited, err := Named("<<", other).entries(depth + 1)
		if err != nil {
			return nil, err
		}
		for _, entry := range inherited {
			if !seen[entry.Key] {
				entries, seen[entry.Key] = append(entries, entry), true
			}
		}
	}
	return entries, nil
}
