package rdma

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// The keys that qpacer gives to selectors itself. Nobody can set them as labels.
const (
	KeyHost   = "host"
	KeyDevice = "device"
	KeyDriver = "driver"
	KeyModel  = "model"
	KeyType   = "type"
)

// DeviceKeys are the reserved keys that a device selector sees.
var DeviceKeys = []string{KeyHost, KeyDevice, KeyDriver, KeyModel}

// MaxLabels is how many labels one host, device or QP may have.
const MaxLabels = 64

const valueSpelling = "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"

var namePattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$`)

// CheckName accepts the name of a host, device, model, policy or token. Every name is a valid label
// value, so that a selector can spell it.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%.80q is not a valid name: %s", name, valueSpelling)
	}
	return nil
}

var notInValue = regexp.MustCompile(`[^A-Za-z0-9._-]`)

const maxValueBytes = 63

// LabelValue turns any text, such as a process's name, into a label's value. A character that no value
// may hold becomes '_', and punctuation at either end is dropped. Text with no letter or digit gives "".
func LabelValue(text string) string {
	const punctuation = "._-"
	value := strings.TrimLeft(notInValue.ReplaceAllLiteralString(text, "_"), punctuation)
	return strings.TrimRight(value[:min(len(value), maxValueBytes)], punctuation)
}

// A label's key may start with a DNS subdomain and a slash.
var prefixPattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$`)

const maxPrefixBytes = 253

// CheckLabelKey accepts a key in Kubernetes' syntax.
func CheckLabelKey(key string) error {
	prefix, name, prefixed := strings.Cut(key, "/")
	if !prefixed {
		name = key
	}
	prefixIsValid := !prefixed || (len(prefix) <= maxPrefixBytes && prefixPattern.MatchString(prefix))
	if !prefixIsValid || !namePattern.MatchString(name) {
		return fmt.Errorf(`%.80q is not a valid label key: %s, after an optional prefix such as "example.com/"`, key, valueSpelling)
	}
	return nil
}

// Labels are the keys and values that selectors match.
type Labels map[string]string

// Check accepts labels in Kubernetes' syntax that use no reserved key.
func (l Labels) Check() error {
	if len(l) > MaxLabels {
		return fmt.Errorf("%d labels are too many: the most is %d", len(l), MaxLabels)
	}
	for _, key := range slices.Sorted(maps.Keys(l)) {
		if err := CheckLabelKey(key); err != nil {
			return err
		}
		if key == KeyType || slices.Contains(DeviceKeys, key) {
			return fmt.Errorf("the key %q is reserved, and selectors see it already: choose another", key)
		}
		if value := l[key]; value != "" && !namePattern.MatchString(value) {
			return fmt.Errorf("%.80q is not a valid value for %q: %s", value, key, valueSpelling)
		}
	}
	return nil
}

// MarshalJSON writes no labels as {}, not null.
func (l Labels) MarshalJSON() ([]byte, error) {
	if l == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(map[string]string(l))
}

// Set packs labels that have passed Check.
func (l Labels) Set() LabelSet {
	pairs := make([]string, 0, len(l))
	for _, key := range slices.Sorted(maps.Keys(l)) {
		pairs = append(pairs, key+"="+l[key])
	}
	return LabelSet(strings.Join(pairs, ","))
}

// LabelSet is Labels packed as "a=1,b=2" with sorted keys. A million QPs can afford one each, and
// equal sets compare equal. In JSON it is an object.
type LabelSet string

// All yields each key and its value, in order.
func (s LabelSet) All(yield func(key, value string) bool) {
	for rest := string(s); rest != ""; {
		var pair string
		pair, rest, _ = strings.Cut(rest, ",")
		key, value, _ := strings.Cut(pair, "=")
		if !yield(key, value) {
			return
		}
	}
}

// Lookup returns the value under a key.
func (s LabelSet) Lookup(key string) (string, bool) {
	for k, value := range s.All {
		if k == key {
			return value, true
		}
	}
	return "", false
}

// Only returns the labels whose keys are wanted.
func (s LabelSet) Only(wanted func(key string) bool) LabelSet {
	var kept LabelSet
	at := 0 // where the present pair starts in s
	// While the kept pairs are neighbours in s, kept is the part of s that starts at from, and nothing is copied.
	from := 0
	for key, value := range s.All {
		end := at + len(key) + len("=") + len(value)
		switch {
		case !wanted(key):
		case kept == "":
			kept = s[at:end]
			from = at
		case from+len(kept)+len(",") == at:
			kept = s[from:end]
		default:
			kept = kept + "," + s[at:end]
			from = len(s) // kept is a copy now, so no later pair is its neighbour
		}
		at = end + len(",")
	}
	return kept
}

// With returns the set with those of another's labels whose keys it lacks.
func (s LabelSet) With(other LabelSet) LabelSet {
	if s == "" || other == "" {
		return s + other
	}
	// The sort is stable and compacting keeps the first of each key, so the set's own value wins.
	pairs := strings.Split(string(s+","+other), ",")
	slices.SortStableFunc(pairs, func(a, b string) int { return strings.Compare(keyOf(a), keyOf(b)) })
	pairs = slices.CompactFunc(pairs, func(a, b string) bool { return keyOf(a) == keyOf(b) })
	return LabelSet(strings.Join(pairs, ","))
}

func keyOf(pair string) string {
	key, _, _ := strings.Cut(pair, "=")
	return key
}

// Labels unpacks the set.
func (s LabelSet) Labels() Labels { return maps.Collect(s.All) }

// MarshalJSON writes the set as an object.
func (s LabelSet) MarshalJSON() ([]byte, error) { return s.Labels().MarshalJSON() }

// UnmarshalJSON reads an object of valid labels.
func (s *LabelSet) UnmarshalJSON(data []byte) error {
	var labels Labels
	if err := json.Unmarshal(data, &labels); err != nil {
		return err
	}
	if err := labels.Check(); err != nil {
		return fmt.Errorf("labels: %w", err)
	}
	*s = labels.Set()
	return nil
}

// LabelPatch is an operator's labels over those that a host reports. A nil value hides a key.
type LabelPatch map[string]*string

// Over returns the labels with the patch applied.
func (p LabelPatch) Over(base Labels) Labels {
	merged := make(Labels, len(base)+len(p))
	maps.Copy(merged, base)
	for key, value := range p {
		if value == nil {
			delete(merged, key)
		} else {
			merged[key] = *value
		}
	}
	return merged
}

// KeyTenant is the label that history is kept by. Unlike the reserved keys, anyone may set it.
const KeyTenant = "tenant"

// Tenant returns the value of the QPs' own label tenant, or "".
func (c *Class) Tenant() string {
	tenant, _ := c.Labels.Lookup(KeyTenant)
	return tenant
}
