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
	// maxMergeDepth bounds a chain of mappings that each merge the next with "<<".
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

// mistake returns an error that says what to give in place of the entry's value.
func (e Entry) mistake(want string) error {
	switch e.Value.Kind {
	case yaml.MappingNode:
		return e.Errorf("give %s, not a mapping", want)
	case yaml.SequenceNode:
		return e.Errorf("give %s, not a list", want)
	default:
		return e.Errorf("give %s, not %.40q", want, e.Value.Value)
	}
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

// entries is Entries for a mapping that was reached through depth merges.
func (e Entry) entries(depth int) ([]Entry, error) {
	if e.Value.Kind != yaml.MappingNode {
		return nil, e.mistake(`keys and values, each as "key: value"`)
	}
	if depth > maxMergeDepth {
		return nil, e.Errorf("with its aliases spelt out, the file merges over %d deep: spell some out", maxMergeDepth)
	}

	seen := map[string]bool{}
	entries, merged, err := e.ownEntries(seen)
	if err != nil {
		return nil, err
	}

	// The mapping's own keys win over merged ones, and an earlier merge wins over a later one.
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

// ownEntries lists the keys written in a mapping itself, and the mappings that its "<<" merges. It adds the keys to seen.
func (e Entry) ownEntries(seen map[string]bool) (own, merged []Entry, err error) {
	own = make([]Entry, 0, len(e.Value.Content)/2)
	for pair := range slices.Chunk(e.Value.Content, 2) {
		key := cmp.Or(pair[0].Alias, pair[0])
		value := pair[1]
		entry, err := e.inner(key.Value, key.Line, value)
		if err != nil {
			return nil, nil, err
		}

		if seen[key.Value] {
			return nil, nil, fmt.Errorf(`line %d: the key %.80q is given twice: keep one, or put "---" between two documents`, key.Line, key.Value)
		}
		seen[key.Value] = true

		switch {
		case key.ShortTag() != "!!merge":
			own = append(own, entry)
		case value.Kind == yaml.SequenceNode:
			merged, err = entry.Items()
			if err != nil {
				return nil, nil, err
			}
		default:
			merged = []Entry{entry}
		}
	}
	return own, merged, nil
}

// LineOf follows a path such as "devices[1].model" as far as the file has it, and returns the line that it reaches.
func (e Entry) LineOf(path string) int {
	isSeparator := func(r rune) bool { return strings.ContainsRune(".[]", r) }
	for step := range strings.FieldsFuncSeq(path, isSeparator) {
		next, found := e.child(step)
		if !found {
			break
		}
		e = next
	}
	return e.Line
}

// child finds the entry below e that one step of a path names: a mapping's key, or a list's index.
func (e Entry) child(step string) (Entry, bool) {
	entries, _ := e.Entries() // none, unless e is a mapping
	for _, entry := range entries {
		if entry.Key == step {
			return entry, true
		}
	}

	index, err := strconv.Atoi(step)
	if err != nil || index < 0 {
		return Entry{}, false
	}
	items, _ := e.Items() // none, unless e is a list
	if index >= len(items) {
		return Entry{}, false
	}
	return items[index], true
}
