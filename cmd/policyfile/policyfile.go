// Package policyfile reads policies from YAML and JSON. What it cannot be sure of, it refuses with
// the file, the line and the fix.
package policyfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"qpacer/internal/plumbing/field"
	"qpacer/internal/plumbing/strictyaml"
	"qpacer/internal/rules"
	"qpacer/internal/timespec"
	"qpacer/wire"
)

// MaxBytes bounds one file.
const MaxBytes = 16 << 20

// format bounds the values that reading one file may visit: up to 64 keys in each policy, each visited three times.
var format = strictyaml.Format{MaxValues: 3 * 64 * wire.MaxPolicies, Signed: true}

// Set is the policies of some files. The zero Set is empty.
type Set struct {
	// Policies have passed rules.Compile, and no two share a name.
	Policies []wire.Policy
	// places holds the file and line of each policy, by its name.
	places map[string]string
}

// Read adds a file's policies. Each of its documents is one policy, a list of them, or a mapping with
// that list under "items" or "policies". A file with none is refused, as pruning would act on it.
func (s *Set) Read(file string, data []byte) error {
	if err := s.read(file, data); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

func (s *Set) read(file string, data []byte) error {
	if len(data) > MaxBytes {
		return fmt.Errorf("it is over %d MiB: split it", MaxBytes>>20)
	}
	if s.places == nil {
		s.places = map[string]string{}
	}
	r := &reader{Set: s, file: file}
	had := len(s.Policies)
	if err := format.Read("a policy", data, r.document); err != nil {
		return err
	}
	if len(s.Policies) == had {
		return errors.New("it holds no policy: give at least one, or leave the file out")
	}
	return nil
}

// reader reads one file.
type reader struct {
	*Set
	file string
}

func (r *reader) document(document strictyaml.Entry) error {
	if document.Value.Kind == yaml.SequenceNode {
		return r.list(document, "")
	}
	entries, err := document.Entries()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(entries, func(e strictyaml.Entry) bool { return e.Key == "items" || e.Key == "policies" }) {
		return r.envelope(entries)
	}
	return r.policy(document, "")
}

// envelope reads a page of the API's list, or the request or answer of an apply.
func (r *reader) envelope(entries []strictyaml.Entry) (err error) {
	var list strictyaml.Entry
	var owner string
	for _, e := range entries {
		switch e.Key {
		case "items", "policies":
			if list.Value != nil {
				return e.Errorf("give only one of items and policies")
			}
			list = e
		case "owner":
			err = e.Decode(&owner)
		case "prune":
			if e.Value.Value != "false" {
				return e.Errorf("a file cannot ask for it: remove the key, and pass --prune --owner NAME")
			}
		case "next":
			return e.Errorf(`this is only one page of the policies: write them all with "qpacer get policies -o yaml"`)
		case "deleted", "plan": // An apply's answer has these, which say nothing of the policies.
		default:
			return fmt.Errorf("line %d: unknown key %.80q: only owner may stand beside a list of policies", e.Line, e.Key)
		}
		if err != nil {
			return err
		}
	}
	return r.list(list, owner)
}

// list reads a list of policies. owner, if set, is the owner that the file gives them all.
func (r *reader) list(list strictyaml.Entry, owner string) error {
	items, err := list.Items()
	if err != nil {
		return err
	}
	for _, item := range items {
		item.Key = "a policy" // An error calls the item by its key.
		if err := r.policy(item, owner); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) policy(item strictyaml.Entry, owner string) error {
	entries, err := item.Entries()
	if err != nil {
		return err
	}
	var p wire.Policy
	if err := item.Decode(&p); err != nil {
		return err
	}
	for _, e := range entries {
		if e.IsNull() && strings.HasSuffix(e.Key, "_selector") {
			// More often a template's unset variable than a wish to select everything.
			return e.Errorf(`it has no value: give a selector, or "" to select all`)
		}
	}
	if p.Owner == "" {
		p.Owner = owner
	}
	if err := r.check(p, owner); err != nil {
		return fmt.Errorf("line %d: %w", item.LineOf(field.Of(err)), err)
	}
	r.Policies = append(r.Policies, p)
	r.places[p.Name] = fmt.Sprintf("%s, line %d", r.file, item.Line)
	return nil
}

func (r *reader) check(p wire.Policy, owner string) error {
	ttl, _ := timespec.ParseDuration(p.TTL)
	switch {
	case len(r.Policies) == wire.MaxPolicies:
		return fmt.Errorf("there can be %d policies at most", wire.MaxPolicies)
	case r.places[p.Name] != "":
		return field.Errorf("name", "%q is also in %s: keep one", p.Name, r.places[p.Name])
	case owner != "" && p.Owner != owner:
		return field.Errorf("owner", "%.80q is not the list's owner, %.80q: leave it out", p.Owner, owner)
	case p.TTL != "" && ttl <= 0:
		return field.Errorf("ttl", `%.40q is not a duration: write it as "90s", "30m", "2h" or "7d"`, p.TTL)
	case p.TTL != "" && p.ExpiresAt != nil:
		return field.Pairf("ttl", "expires_at", "give only one of them")
	}
	_, err := rules.Compile(p.Spec, 0)
	return err
}
