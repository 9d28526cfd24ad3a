// Package policyfile reads policies from YAML and JSON. What it cannot be sure of, it refuses with
// the file, the line and the fix.
package policyfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"qpacer/policy"
	"qpacer/wire"
)

const (
	// MaxBytes bounds one file.
	MaxBytes = 16 << 20
	// maxKeys bounds the keys that are read, with "<<" spelt out, so that a small file cannot grow huge.
	maxKeys = 64 * wire.MaxPolicies
	// maxMergeDepth also stops an anchor that merges itself.
	maxMergeDepth = 16
)

// Set is the policies of some files. The zero Set is empty.
type Set struct {
	// Policies have passed policy.Compile, and no two share a name.
	Policies []wire.Policy
	// places holds the file and line of each.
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
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return err
	}
	nodes, err := documents(text)
	if err != nil {
		return err
	}
	if s.places == nil {
		s.places = map[string]string{}
	}
	r, had := &reader{Set: s, file: file, bangs: loneBangs(text)}, len(s.Policies)
	for _, node := range nodes {
		if err := r.document(node); err != nil {
			return err
		}
	}
	if len(s.Policies) == had {
		return errors.New("it holds no policy: give at least one, or leave the file out")
	}
	return nil
}

// reader reads one file.
type reader struct {
	*Set
	file  string
	bangs map[position]bool
	keys  int
}

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

func (e entry) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s: %w", e.line, e.key, fmt.Errorf(format, args...))
}

func (r *reader) document(node *yaml.Node) error {
	switch node = resolve(node); {
	case isNull(node):
		return nil
	case node.Kind == yaml.SequenceNode:
		return r.list(node, "")
	}
	entries, err := r.entries(node, 0)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(entries, func(e entry) bool { return e.key == "items" || e.key == "policies" }) {
		return r.envelope(entries)
	}
	return r.policy(node, "")
}

// envelope reads a page of the API's list, or the request or answer of an apply.
func (r *reader) envelope(entries []entry) error {
	var list *yaml.Node
	var shared wire.Policy
	for _, e := range entries {
		switch e.key {
		case "items", "policies":
			if list != nil {
				return e.errorf("give only one of items and policies")
			} else if list = e.value; list.Kind != yaml.SequenceNode {
				return e.errorf("%w", mistake(list, "a list of policies"))
			}
		case "owner":
			if err := r.set(&shared, e.key, e.value); err != nil {
				return e.errorf("%w", err)
			}
		case "prune":
			if e.value.Value != "false" {
				return e.errorf("a file cannot ask for it: remove the key, and pass --prune --owner NAME")
			}
		case "next":
			return e.errorf(`this is only one page of the policies: write them all with "qpacer get policies -o yaml"`)
		case "deleted", "plan":
		default:
			return fmt.Errorf("line %d: unknown key %.80q: only owner may stand beside a list of policies", e.line, e.key)
		}
	}
	return r.list(list, shared.Owner)
}

func (r *reader) list(node *yaml.Node, owner string) error {
	for _, item := range node.Content {
		if err := r.policy(resolve(item), owner); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) policy(node *yaml.Node, owner string) error {
	entries, err := r.entries(node, 0)
	if err != nil {
		return err
	}
	var p wire.Policy
	for _, e := range entries {
		if _, known := fields[e.key]; !known {
			return fmt.Errorf("line %d: unknown key %.80q: a policy's keys are %s", e.line, e.key, strings.Join(writable, ", "))
		}
		if err := r.set(&p, e.key, e.value); err != nil {
			return e.errorf("%w", err)
		}
	}
	if p.Owner == "" {
		p.Owner = owner
	}
	if err := r.check(p, owner); err != nil {
		line := node.Line
		for _, e := range entries {
			if strings.HasPrefix(err.Error(), e.key+":") || strings.HasPrefix(err.Error(), e.key+",") {
				line = e.line
			}
		}
		return fmt.Errorf("line %d: %w", line, err)
	}
	r.Policies, r.places[p.Name] = append(r.Policies, p), fmt.Sprintf("%s, line %d", r.file, node.Line)
	return nil
}

// check's error starts with the key at fault.
func (r *reader) check(p wire.Policy, owner string) error {
	ttl, _ := time.ParseDuration(p.TTL)
	switch {
	case len(r.Policies) == wire.MaxPolicies:
		return fmt.Errorf("there can be %d policies at most", wire.MaxPolicies)
	case r.places[p.Name] != "":
		return fmt.Errorf("name: %q is also in %s: keep one", p.Name, r.places[p.Name])
	case owner != "" && p.Owner != owner:
		return fmt.Errorf("owner: %.80q is not the list's owner, %.80q: leave it out", p.Owner, owner)
	case p.TTL != "" && ttl <= 0:
		return fmt.Errorf(`ttl: %.40q is not a duration: write it as "90s", "30m" or "48h"`, p.TTL)
	case p.TTL != "" && p.ExpiresAt != nil:
		return errors.New("ttl, expires_at: give only one of them")
	}
	_, err := policy.Compile(p.Spec, 0)
	return err
}

// entries lists a mapping's keys, and after them those that "<<" adds.
func (r *reader) entries(node *yaml.Node, depth int) (entries []entry, err error) {
	if node.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: %w", node.Line, mistake(node, `a policy's keys and values, each as "key: value"`))
	}
	if r.keys += 1 + len(node.Content)/2; r.keys > maxKeys || depth > maxMergeDepth {
		return nil, fmt.Errorf("line %d: with its aliases spelt out, the file has over %d keys or merges over %d deep: spell the policies out", node.Line, maxKeys, maxMergeDepth)
	}
	var merged []*yaml.Node
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		switch {
		case seen[key.Value]:
			return nil, fmt.Errorf(`line %d: the key %.80q is given twice: keep one, or put "---" between two policies`, pair[0].Line, key.Value)
		case key.ShortTag() != "!!merge":
			entries = append(entries, entry{key.Value, pair[0].Line, value})
		case value.Kind == yaml.SequenceNode:
			merged = value.Content
		default:
			merged = []*yaml.Node{value}
		}
		seen[key.Value] = true
	}
	for _, other := range merged {
		inherited, err := r.entries(resolve(other), depth+1)
		if err != nil {
			return nil, err
		}
		for _, e := range inherited {
			if !seen[e.key] {
				entries, seen[e.key] = append(entries, e), true
			}
		}
	}
	return entries, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
