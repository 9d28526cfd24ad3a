package rules

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/labels"

	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// MaxSelectorBytes is the length of the longest selector.
const MaxSelectorBytes = 4096

// Target is a device as policies see it.
type Target struct {
	Host   string
	Source rdma.Source
	// Level is that of the host's agent. 0 stands for CurrentLevel.
	Level Level
	// Labels are those in force: the device's own over its host's.
	Labels rdma.Labels
	*rdma.Device
}

// targetLabels gives a Target the interface that selectors match against.
type targetLabels Target

func (t *targetLabels) Lookup(key string) (string, bool) {
	switch key {
	case rdma.KeyHost:
		return t.Host, true
	case rdma.KeyDevice:
		return t.Name, true
	case rdma.KeyDriver: // selectors spell these two in lower case
		return strings.ToLower(string(t.Driver)), true
	case rdma.KeyModel:
		return strings.ToLower(string(t.Model)), t.Model != ""
	}
	value, ok := t.Labels[key]
	return value, ok
}

func (t *targetLabels) keys() iter.Seq[string] {
	return func(yield func(string) bool) {
		for key := range t.Labels {
			if !yield(key) {
				return
			}
		}
		slices.Values(rdma.DeviceKeys)(yield)
	}
}

// Lookup returns a label or reserved key of the device.
func (t *Target) Lookup(key string) (string, bool) { return (*targetLabels)(t).Lookup(key) }

// classLabels gives a class of QPs the interface that selectors match against.
type classLabels rdma.Class

func (c *classLabels) Lookup(key string) (string, bool) {
	if key == rdma.KeyType {
		return string(c.Type), true
	}
	return c.Labels.Lookup(key)
}

func (c *classLabels) keys() iter.Seq[string] {
	return func(yield func(string) bool) {
		for key := range c.Labels.All {
			if !yield(key) {
				return
			}
		}
		yield(rdma.KeyType)
	}
}

// rememberedLabels keeps its last answer, as many policies ask for the same key.
type rememberedLabels struct {
	*classLabels
	key, value string
	found      bool
}

func (r *rememberedLabels) Lookup(key string) (string, bool) {
	if key != r.key {
		r.value, r.found = r.classLabels.Lookup(key)
		r.key = key
	}
	return r.value, r.found
}

func parseSelector(text string) ([]labels.Requirement, error) {
	if len(text) > MaxSelectorBytes {
		return nil, fmt.Errorf("%d bytes are too many: the most is %d; give the members a label and select that", len(text), MaxSelectorBytes)
	}
	// The parser would take a NUL for the end of the text, and so widen the selector.
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) }) {
		return nil, errors.New("remove the NUL bytes and other control characters")
	}
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		if raw := rawOwnerName(text); raw != "" {
			return nil, fmt.Errorf("a label cannot hold %.80q, so its QPs are labelled %q: select that", raw, rdma.LabelValue(raw))
		}
		return nil, fmt.Errorf(`%.80q is not a selector (%.200s): write terms such as "rack=r1,tier!=test,zone in (a,b),!spare"`, text, parserFault(err))
	}
	return requirements, nil
}

// invalidWord finds what the parser objects to, amid the path to it in a Kubernetes object and a regular expression.
var invalidWord = regexp.MustCompile(`Invalid value: ("(?:[^"\\]|\\.)*")`)

// parserFault says in few words what the parser's error objects to.
func parserFault(err error) string {
	if found := invalidWord.FindStringSubmatch(err.Error()); found != nil {
		return found[1] + " cannot stand there as a key or a value"
	}
	return strings.TrimPrefix(err.Error(), "unable to parse requirement: ")
}

// ownerTerm finds the values of the labels that are made from a name of the host's.
var ownerTerm = regexp.MustCompile(`(?:^|,)\s*(?:comm|user|unit)(?:\s*[=!]?=([^,=]*)(?:,|$)|\s+(?:not)?in\s*\(([^)]*)\))`)

// rawOwnerName returns a process's, user's or unit's name that the text spells as the host does and not as its label does, or "".
func rawOwnerName(text string) string {
	for _, term := range ownerTerm.FindAllStringSubmatch(text, -1) {
		for name := range strings.SplitSeq(term[1]+term[2], ",") {
			name = strings.TrimSpace(name)
			if label := rdma.LabelValue(name); label != "" && label != name && !strings.Contains(name, "*") {
				return name
			}
		}
	}
	return ""
}

// DeviceSelector picks devices.
type DeviceSelector struct{ selector }

// ParseDeviceSelector reads a device_selector. Drivers and models may be in any letter case.
func ParseDeviceSelector(text string) (DeviceSelector, error) {
	terms, err := parseSelector(text)
	for i := 0; err == nil && i < len(terms); i++ {
		switch terms[i].Key() {
		case rdma.KeyType:
			err = errors.New(`"type" belongs to a QP: move that term to qp_selector`)
		case rdma.KeyDriver, rdma.KeyModel:
			err = respell(&terms[i], func(value string) (string, error) { return strings.ToLower(value), nil })
		}
	}
	if err != nil {
		return DeviceSelector{}, field.In("device_selector", err)
	}
	return DeviceSelector{fold(terms)}, nil
}

// Matches reports whether the device is selected.
func (s DeviceSelector) Matches(device *Target) bool { return s.matches((*targetLabels)(device)) }

// QPSelector picks QPs.
type QPSelector struct{ selector }

// ParseQPSelector reads a qp_selector. QP types may be in any letter case.
func ParseQPSelector(text string) (QPSelector, error) {
	terms, err := parseSelector(text)
	for i := 0; err == nil && i < len(terms); i++ {
		switch key := terms[i].Key(); {
		case slices.Contains(rdma.DeviceKeys, key):
			err = fmt.Errorf("%q belongs to a device: move that term to device_selector", key)
		case key == rdma.KeyType:
			err = respell(&terms[i], rdma.ParseListedQPType)
		}
	}
	if err != nil {
		return QPSelector{}, field.In("qp_selector", err)
	}
	return QPSelector{fold(terms)}, nil
}

// respell replaces each of a term's values by its proper spelling.
func respell[T ~string](term *labels.Requirement, spell func(string) (T, error)) error {
	values := term.ValuesUnsorted()
	for i, value := range values {
		proper, err := spell(value)
		if err != nil {
			return err
		}
		values[i] = string(proper)
	}
	spelt, err := labels.NewRequirement(term.Key(), term.Operator(), values)
	if err == nil {
		*term = *spelt
	}
	return err
}

// Matches reports whether QPs of the class are selected.
func (s QPSelector) Matches(class *rdma.Class) bool { return s.matches((*classLabels)(class)) }

// Keys returns the labels that the selector looks at.
func (s QPSelector) Keys() (keys []string) {
	for i := range s.selector {
		keys = append(keys, s.selector[i].key)
	}
	return keys
}

// admits reports whether a QP of this type could be selected, given the right labels.
func (s QPSelector) admits(qpType rdma.QPType) bool {
	return s.allows(rdma.KeyType, string(qpType))
}

// allows reports whether something with this value of a key could be selected.
func (s selector) allows(key, value string) bool {
	for i := range s {
		if term := &s[i]; term.key == key && !term.holds(value, true) {
			return false
		}
	}
	return true
}
