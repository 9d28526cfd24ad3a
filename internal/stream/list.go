package stream

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"qpacer/internal/budget"
	"qpacer/wire"
)

// List is the policies that a host holds, or the shapes of its budgets. A cluster has thousands of policies, and nearly all
// its hosts hold the same. So a list is sent as changes, and equal lists are one value, which is parsed and stored only once.
//
// Equal lists have equal pointers, and nil is the empty list. A List is never changed, and is safe for concurrent use.
type List struct {
	text    string
	hash    contentHash
	entries []string

	checkNames func() error
	shapes     func() (map[string]uint64, error)
	// lastStep is the last change that was made to the list. Hosts that have the same list mostly get the same change.
	lastStep atomic.Pointer[listStep]
}

// listStep is a change, and the list that it led to. That one is not kept alive, or a list would keep all its successors.
type listStep struct {
	change ListChange
	result weak.Pointer[List]
}

// ListChange turns one list into another. Each part has entries in order, separated by commas.
type ListChange struct {
	Added   string `cbor:"1,keyasint,omitempty"`
	Removed string `cbor:"2,keyasint,omitempty"`
}

// isTooLong reports whether a part has more entries than a host may hold. Splitting a text of commas would take much memory.
func (c ListChange) isTooLong() bool {
	return max(strings.Count(c.Added, ","), strings.Count(c.Removed, ",")) >= wire.MaxStoredPolicies
}

var lists = newByContent[List]()

// ParseList returns the list whose entries a text has, separated by commas.
func ParseList(text string) *List {
	if text == "" {
		return nil
	}
	hash := contentHash(sha256.Sum256([]byte(text)))
	if known := lists.find(hash); known != nil {
		return known
	}

	entries := splitList(text)
	return lists.remember(hash, &List{
		text: text, hash: hash, entries: entries,
		checkNames: sync.OnceValue(func() error { return checkPolicyList(entries) }),
		shapes:     sync.OnceValues(func() (map[string]uint64, error) { return parseShapes(entries) }),
	})
}

// ListOf returns the list of some entries, which must be in order.
func ListOf(entries ...string) *List { return ParseList(strings.Join(entries, ",")) }

func splitList(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(text, ",")
}

// String returns what ParseList reads.
func (l *List) String() string {
	if l == nil {
		return ""
	}
	return l.text
}

// Hash is the SHA-256 of the list's text. It is empty, and not nil, for the empty list.
func (l *List) Hash() []byte {
	if l == nil {
		return []byte{}
	}
	return l.hash[:]
}

// Entries are in order. The caller must not change them.
func (l *List) Entries() []string {
	if l == nil {
		return nil
	}
	return l.entries
}

// Has reports whether the list has an entry.
func (l *List) Has(entry string) bool {
	_, found := slices.BinarySearch(l.Entries(), entry)
	return found
}

// With returns the list after a change. Adding an entry that it has, or removing one that it lacks, does nothing.
func (l *List) With(change ListChange) *List {
	if l == nil {
		return ParseList(change.Added)
	}
	if change == (ListChange{}) {
		return l
	}
	if last := l.lastStep.Load(); last != nil && last.change == change {
		if result := last.result.Value(); result != nil {
			return result
		}
	}

	removed := splitList(change.Removed)
	entries := slices.DeleteFunc(slices.Clone(l.entries), func(entry string) bool {
		_, isRemoved := slices.BinarySearch(removed, entry)
		return isRemoved
	})
	entries = append(entries, splitList(change.Added)...)
	slices.Sort(entries)
	result := ListOf(slices.Compact(entries)...)
	l.lastStep.Store(&listStep{change, weak.Make(result)})
	return result
}

// ChangeBetween returns what turns the list of some items into that of others. Both are in the order of their entries.
func ChangeBetween[T comparable](was, is []T, entry func(T) string) ListChange {
	var added, removed []string
	for len(was) > 0 && len(is) > 0 {
		order := 0
		if was[0] != is[0] {
			order = strings.Compare(entry(was[0]), entry(is[0]))
		}
		if order < 0 {
			removed = append(removed, entry(was[0]))
		}
		if order > 0 {
			added = append(added, entry(is[0]))
		}
		if order <= 0 {
			was = was[1:]
		}
		if order >= 0 {
			is = is[1:]
		}
	}
	for _, item := range was {
		removed = append(removed, entry(item))
	}
	for _, item := range is {
		added = append(added, entry(item))
	}
	return ListChange{Added: strings.Join(added, ","), Removed: strings.Join(removed, ",")}
}

func checkPolicyList(names []string) error {
	if len(names) > wire.MaxStoredPolicies || !slices.IsSorted(names) || !arePolicyNames(names...) {
		return errors.New("the held policies are not a sorted list of names")
	}
	return nil
}

// ShapeEntry returns a budget's entry in a list of shapes.
func ShapeEntry(terms *budget.Terms) string { return shapeEntry(terms.Name, terms.Shape) }

// shapeEntry has a space after the name, which sorts before any character of a name. So entries sort as their names do.
func shapeEntry(name string, shape uint64) string { return name + " " + strconv.FormatUint(shape, 16) }

// Shapes reads a list of shapes, for budget.Bid.Shapes. The caller must not change the result.
func (l *List) Shapes() (map[string]uint64, error) {
	if l == nil {
		return nil, nil
	}
	return l.shapes()
}

func parseShapes(entries []string) (map[string]uint64, error) {
	if len(entries) > wire.MaxStoredPolicies {
		return nil, errTooManyBudgets
	}
	shapes := make(map[string]uint64, len(entries))
	for _, entry := range entries {
		name, digits, _ := strings.Cut(entry, " ")
		shape, err := strconv.ParseUint(digits, 16, 64)
		// With leading zeros an entry could be of any length, and a host could add to its list without end.
		isPadded := len(digits) > 1 && digits[0] == '0'
		if err != nil || isPadded || !isPolicyName(name) {
			return nil, fmt.Errorf("%.80q is not a budget's name and shape", entry)
		}
		shapes[name] = shape
	}
	return shapes, nil
}
