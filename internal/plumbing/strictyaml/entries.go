package strictyaml

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxMergeDepth = 16
	// bytesPerValue makes a long text count as several values, as each alias of it is read anew.
	bytesPerValue = 256
)

// Entry is a value, with the key and the line that its errors name.
type Entry struct {
	Key   string
	Line  int
	Value *yaml.Node
	file  *file
}

// inner makes the entry of a value below e. It follows an alias, and counts the value against the file's limit.
func (e Entry) inner(key string, line int, value *yaml.Node) (Entry, error) {
	value = cmp.Or(value.Alias, value)
	e.file.values += 1 + (len(key)+len(value.Value))/bytesPerValue
	if e.file.values > e.file.MaxValues {
		return e, fmt.Errorf("line %d: with its aliases spelt out, the file has over %d values: use fewer", line, e.file.MaxValues)
	}
	return Entry{key, line, value, e.file}, nil
}

// IsNull reports whether the entry has no value.
func (e Entry) IsNull() bool { return e.Value.ShortTag() == "!!null" }

// Errorf returns an error that starts with the line and the key.
func (e Entry) Errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s: %w", e.Line, e.Key, fmt.Errorf(format, args...))
}

func (e Entry) mistake(want string) error {
	found := map[yaml.Kind]string{yaml.MappingNode: "a mapping", yaml.SequenceNode: "a list"}[e.Value.Kind]
	return e.Errorf("give %s, not %s", want, cmp.Or(found, fmt.Sprintf("%.40q", e.Value.Value)))
}

// Items lists a list's values.
func (e Entry) Items() (items []Entry, err error) {
	if e.Value.Kind != yaml.SequenceNode {
		return nil, e.mistake(`a list, in brackets or with "- " before each item`)
	}
	items = make([]Entry, len(e.Value.Content))
	for i, item := range e.Value.Content {
		items[i], err = e.inner(e.Key, item.Line, item)
		if err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Entries lists a mapping's keys, and after them those that "<<" adds.
func (e Entry) Entries() ([]Entry, error) { return e.entries(0) }

func (e Entry) entries(depth int) ([]Entry, error) {
	if e.Value.Kind != yaml.MappingNode {
		return nil, e.mistake(`keys and values, each as "key: value"`)
	} else if depth > maxMergeDepth {
		return nil, e.Errorf("with its aliases spelt out, the file merges over %d deep: spell some out", maxMergeDepth)
	}
	var merged []Entry
	entries := make([]Entry, 0, len(e.Value.Content)/2)
	seen := map[string]bool{}
	for pair := range slices.Chunk(e.Value.Content, 2) {
		key := cmp.Or(pair[0].Alias, pair[0])
		entry, err := e.inner(key.Value, key.Line, pair[1])
		switch {
		case err != nil:
		case seen[key.Value]:
			err = fmt.Errorf(`line %d: the key %.80q is given twice: keep one, or put "---" between two documents`, key.Line, key.Value)
		case key.ShortTag() != "!!merge":
			entries = append(entries, entry)
		case pair[1].Kind == yaml.SequenceNode:
			merged, err = entry.Items()
		default:
			merged = []Entry{entry}
		}
		seen[key.Value] = true
		if err != nil {
			return nil, err
		}
	}
	for _, other := range merged {
		inherited, err := other.entries(depth + 1)
		if err != nil {
			return nil, err
		}
		for _, entry := range inherited {
			if !seen[entry.Key] {
				entries = append(entries, entry)
				seen[entry.Key] = true
			}
		}
	}
	return entries, nil
}

// LineOf follows a path such as "devices[1].model" as far as the file has it.
func (e Entry) LineOf(path string) int {
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		inner, _ := e.Entries()
		at := slices.IndexFunc(inner, func(e Entry) bool { return e.Key == step })
		if index, err := strconv.Atoi(step); err == nil && at < 0 {
			inner, _ = e.Items()
			at = index
		}
		if at < 0 || at >= len(inner) {
			break
		}
		e = inner[at]
	}
	return e.Line
}
