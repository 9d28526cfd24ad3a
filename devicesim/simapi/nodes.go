package simapi

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"qpacer/rdma"
)

// wholeNumber leaves out what yaml would misread in silence: it cuts 1.5 down to 1, and takes 010 for 8.
var wholeNumber = regexp.MustCompile(`^(0|[1-9][0-9_]*|0x[0-9a-fA-F]+)$`)

// nodeReader fills Go values from YAML nodes. It is stricter than yaml's decoder, and its errors
// name the line, the key and the fix.
type nodeReader struct {
	// fields remembers each struct's fields, which are slow to list.
	fields map[reflect.Type][]reflect.StructField
}

func (r *nodeReader) read(node *yaml.Node, into reflect.Value, key string) error {
	if node = resolve(node); node.ShortTag() == "!!null" {
		return nil
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch kind := into.Kind(); {
	case kind == reflect.Struct || kind == reflect.Map:
		return r.readMapping(node, into, key, map[string]bool{}, false)
	case kind == reflect.Slice:
		return r.readList(node, into, key)
	case kind == reflect.String && node.Kind == yaml.ScalarNode:
		into.SetString(node.Value)
	case kind == reflect.String:
		return mistake(node, key, "one word or quoted text")
	case kind == reflect.Bool:
		if node.Kind != yaml.ScalarNode || node.Decode(into.Addr().Interface()) != nil {
			return mistake(node, key, "true or false")
		}
	case node.ShortTag() != "!!int" || !wholeNumber.MatchString(node.Value) || node.Decode(into.Addr().Interface()) != nil:
		bits := into.Type().Bits()
		if into.CanInt() {
			bits--
		}
		return mistake(node, key, fmt.Sprintf("a whole number below 2^%d, with no sign, quotes, unit or leading zero", bits))
	}
	return nil
}

func (r *nodeReader) readList(node *yaml.Node, into reflect.Value, key string) error {
	if node.Kind != yaml.SequenceNode {
		return mistake(node, key, `a list, in brackets or with "- " before each item`)
	}
	into.Set(reflect.MakeSlice(into.Type(), 0, 0))
	for _, item := range node.Content {
		value := reflect.New(into.Type().Elem()).Elem()
		if err := r.read(item, value, key); err != nil {
			return err
		}
		into.Set(reflect.Append(into, value))
	}
	return nil
}

// readMapping fills a struct or labels. seen holds the keys that are set, which outrank those merged in with "<<".
func (r *nodeReader) readMapping(node *yaml.Node, into reflect.Value, key string, seen map[string]bool, isMerged bool) error {
	if node.Kind != yaml.MappingNode {
		return mistake(node, key, `keys and values, each as "key: value"`)
	}
	var merged []*yaml.Node
	for i := 1; i < len(node.Content); i += 2 {
		name, value := resolve(node.Content[i-1]), node.Content[i]
		switch {
		case name.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case name.ShortTag() == "!!merge":
			merged = append(merged, value)
		case !seen[name.Value]:
			seen[name.Value] = true
			if err := r.readEntry(name, value, into); err != nil {
				return err
			}
		case !isMerged:
			return fmt.Errorf("line %d: the key %.80q is given twice: keep one", name.Line, name.Value)
		}
	}
	for _, other := range merged {
		if err := r.readMapping(resolve(other), into, "<<", seen, true); err != nil {
			return err
		}
	}
	return nil
}

func (r *nodeReader) readEntry(name, value *yaml.Node, into reflect.Value) error {
	if labels, isLabels := into.Addr().Interface().(*rdma.Labels); isLabels {
		if value = resolve(value); value.Kind != yaml.ScalarNode {
			return mistake(value, "labels", "one word for each key")
		}
		if *labels == nil {
			*labels = rdma.Labels{}
		}
		(*labels)[name.Value] = value.Value // as typed, so that 1.10 is not 1.1
		return nil
	}
	fields := r.fieldsOf(into.Type())
	if at := slices.IndexFunc(fields, func(f reflect.StructField) bool { return f.Name == name.Value }); at >= 0 {
		return r.read(value, into.FieldByIndex(fields[at].Index), name.Value)
	}
	var known []string
	for _, field := range fields {
		known = append(known, field.Name)
	}
	return fmt.Errorf("line %d: unknown key %.80q: the keys here are %s", name.Line, name.Value, rdma.Join(known))
}

// fieldsOf lists a struct's fields, each named by its key in the file.
func (r *nodeReader) fieldsOf(t reflect.Type) []reflect.StructField {
	if r.fields[t] == nil {
		for _, field := range reflect.VisibleFields(t) {
			if !field.Anonymous {
				field.Name, _, _ = strings.Cut(cmp.Or(field.Tag.Get("yaml"), field.Tag.Get("json")), ",")
				r.fields[t] = append(r.fields[t], field)
			}
		}
	}
	return r.fields[t]
}

func mistake(node *yaml.Node, key, want string) error {
	found := map[yaml.Kind]string{yaml.MappingNode: "a mapping", yaml.SequenceNode: "a list"}[node.Kind]
	return fmt.Errorf("line %d: %s: give %s, not %s", node.Line, key, want, cmp.Or(found, fmt.Sprintf("%.40q", node.Value)))
}
