package wording

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"qpacer/policy"
)

// Kind is the sort of value that a field has. It decides how the dashboard asks for the field and shows it.
type Kind int

// The kinds of value.
const (
	Words  Kind = iota // Text, or anything that is typed as text.
	Switch             // On or off.
	Signed             // A number for which 0 is as good as any other.
	Bytes              // A size, for which 0 means that it is not set.
)

// Value moves one field of a policy to and from text.
type Value struct {
	Kind Kind
	// Pointer returns the field's address, for a flag to write to. It is nil unless the field is a plain string, bool or number.
	Pointer func(*policy.Spec) any
	// Text spells the field as a user would type it. It is "" for a field that is not set.
	Text func(*policy.Spec) string
	// Set reads what a user typed into the field. It checks little, as the server judges the policy.
	Set func(*policy.Spec, string) error
	// Shown spells the field for a reader of the dashboard, and is never "" for a valid policy.
	Shown func(*policy.Spec) string
}

// orElse returns a Shown that has a word for a field that is not set.
func orElse(text func(*policy.Spec) string, unset string) func(*policy.Spec) string {
	return func(spec *policy.Spec) string { return cmp.Or(text(spec), unset) }
}

func pointerTo[T any](at func(*policy.Spec) *T) func(*policy.Spec) any {
	return func(spec *policy.Spec) any { return at(spec) }
}

// cleaned is the Value of a string, which clean tidies after a user has typed it.
func cleaned(at func(*policy.Spec) *string, clean func(string) string) Value {
	text := func(spec *policy.Spec) string { return *at(spec) }
	set := func(spec *policy.Spec, typed string) error {
		*at(spec) = clean(typed)
		return nil
	}
	return Value{Kind: Words, Pointer: pointerTo(at), Text: text, Set: set, Shown: orElse(text, "none")}
}

// trimmed is the Value of a string in which outer spaces mean nothing.
func trimmed(at func(*policy.Spec) *string) Value { return cleaned(at, strings.TrimSpace) }

// freeText is the Value of a string that is kept as typed. Browsers send every line end as CRLF.
func freeText(at func(*policy.Spec) *string) Value {
	return cleaned(at, func(typed string) string { return strings.ReplaceAll(typed, "\r\n", "\n") })
}

// checkbox is the Value of a bool. A browser sends a checkbox only when it is ticked.
func checkbox(at func(*policy.Spec) *bool) Value {
	either := func(on, off string) func(*policy.Spec) string {
		return func(spec *policy.Spec) string {
			if *at(spec) {
				return on
			}
			return off
		}
	}
	set := func(spec *policy.Spec, typed string) error {
		*at(spec) = typed != ""
		return nil
	}
	return Value{Kind: Switch, Pointer: pointerTo(at), Text: either("true", ""), Set: set, Shown: either("on", "off")}
}

// signed is the Value of a number for which 0 is as good as any other.
func signed(at func(*policy.Spec) *int32) Value {
	return number(Signed, at, math.MinInt32, math.MaxInt32, "0")
}

// size is the Value of a number for which 0 means that it is not set.
func size[N uint16 | uint32](at func(*policy.Spec) *N) Value {
	largest := ^N(0)
	return number(Bytes, at, 0, int64(largest), "none")
}

// number is the Value of a whole number from least to most. A reader sees 0 as the word in zero.
func number[N int32 | uint16 | uint32](kind Kind, at func(*policy.Spec) *N, least, most int64, zero string) Value {
	text := func(spec *policy.Spec) string {
		if *at(spec) == 0 {
			return ""
		}
		return fmt.Sprint(*at(spec))
	}
	set := func(spec *policy.Spec, typed string) error {
		n, err := ParseNumber(typed, least, most)
		*at(spec) = N(n)
		return err
	}
	return Value{Kind: kind, Pointer: pointerTo(at), Text: text, Set: set, Shown: orElse(text, zero)}
}

// ParseNumber reads a whole number from a form, in which an empty input means 0.
func ParseNumber(typed string, least, most int64) (int64, error) {
	digits := cmp.Or(strings.TrimSpace(typed), "0")
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("use a whole number from %d to %d", least, most)
	}
	return n, nil
}

// nameValue checks the name at once, as the name becomes a part of the request's path.
var nameValue = Value{
	Text: func(spec *policy.Spec) string { return spec.Name },
	Set: func(spec *policy.Spec, typed string) error {
		spec.Name = strings.TrimSpace(typed)
		return policy.CheckName(spec.Name)
	},
	Shown: func(spec *policy.Spec) string { return cmp.Or(spec.Name, "none") },
}

var scopeValue = Value{
	Text: func(spec *policy.Spec) string { return string(spec.Scope) },
	Set: func(spec *policy.Spec, typed string) error {
		spec.Scope = policy.Scope(strings.TrimSpace(typed))
		return nil
	},
	Shown: func(spec *policy.Spec) string { return Scope(spec.Scope) },
}

var sharesValue = Value{
	Text: func(spec *policy.Spec) string { return policy.SpellShares(spec.Shares) },
	Set: func(spec *policy.Spec, typed string) (err error) {
		spec.Shares, err = policy.ParseShares(typed)
		return err
	},
	Shown: func(spec *policy.Spec) string { return cmp.Or(policy.SpellShares(spec.Shares), "none") },
}

// expiryValue keeps every digit in Text, so that an edit of another field leaves the expiry as it is.
var expiryValue = Value{
	Text: func(spec *policy.Spec) string { return spellExpiry(spec, time.RFC3339Nano) },
	Set: func(spec *policy.Spec, typed string) error {
		spec.ExpiresAt = nil
		typed = strings.TrimSpace(typed)
		if typed == "" {
			return nil
		}
		expiry, err := policy.ParseTime(typed)
		spec.ExpiresAt = &expiry
		return err
	},
	Shown: func(spec *policy.Spec) string { return cmp.Or(spellExpiry(spec, time.RFC3339), "never") },
}

func spellExpiry(spec *policy.Spec, layout string) string {
	if spec.ExpiresAt == nil {
		return ""
	}
	return spec.ExpiresAt.Format(layout)
}
