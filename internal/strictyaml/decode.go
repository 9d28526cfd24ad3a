package strictyaml

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
)

// wholeNumber leaves out what YAML would misread in silence: it cuts 1.5 down to 1, and takes 010 for 8.
var wholeNumber = regexp.MustCompile(`^([-+]?(0|[1-9][0-9_]*)|0x[0-9a-fA-F]+)$`)

// Decode fills what into points to: text, a whole number, a bool, a time, a map of texts, or a struct,
// slice or pointer of these. A field's key is in its yaml tag, or else its json tag. A key with no value
// is passed over, and so is a field tagged readonly, so that what a server returned can be read back.
func (f Format) Decode(e Entry, into any) error { return f.decode(e, reflect.ValueOf(into).Elem()) }

func (f Format) decode(e Entry, into reflect.Value) error {
	if err := e.checkTag(); err != nil || IsNull(e.Value) {
		return err
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch kind := into.Kind(); {
	case kind == reflect.Struct && into.Type() != reflect.TypeFor[time.Time]():
		return f.decodeStruct(e, into)
	case kind == reflect.Map:
		return f.decodeMap(e, into)
	case kind == reflect.Slice:
		return f.decodeList(e, into)
	}
	return f.decodeScalar(e, into)
}

func (e Entry) checkTag() error {
	if e.Value.Style&yaml.TaggedStyle != 0 && e.Value.Tag != "!!str" {
		return e.Errorf("YAML takes a leading ! for a tag: put the value in quotes")
	}
	return nil
}

func (f Format) decodeStruct(e Entry, into reflect.Value) error {
	entries, err := e.Entries()
	if err != nil {
		return err
	}
	fields := fieldsOf(into.Type())
	for _, entry := range entries {
		if index, known := fields.index[entry.Key]; known {
			if err := f.decode(entry, into.FieldByIndex(index)); err != nil {
				return err
			}
		} else if !slices.Contains(fields.readOnly, entry.Key) {
			return fmt.Errorf("line %d: unknown key %.80q: the keys here are %s", entry.Line, entry.Key, strings.Join(fields.keys, ", "))
		}
	}
	return nil
}

func (f Format) decodeMap(e Entry, into reflect.Value) error {
	entries, err := e.Entries()
	if len(entries) == 0 {
		return err
	}
	texts := make(map[string]string, len(entries))
	for _, entry := range entries {
		value := Entry{e.Key, entry.Line, entry.Value}
		if err := value.checkTag(); err != nil {
			return err
		} else if entry.Value.Kind != yaml.ScalarNode {
			return value.mistake("one word or quoted text for each key")
		}
		texts[entry.Key] = entry.Value.Value
	}
	into.Set(reflect.ValueOf(texts))
	return nil
}

func (f Format) decodeList(e Entry, into reflect.Value) error {
	items, err := e.Items()
	if err != nil {
		return err
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		if err := f.decode(Named(e.Key, item), into.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (f Format) decodeScalar(e Entry, into reflect.Value) error {
	node, target := e.Value, into.Addr().Interface()
	switch moment, isTime := target.(*time.Time); {
	case isTime:
		if moment.UnmarshalText([]byte(node.Value)) != nil {
			return e.mistake("a time with its zone, such as 2030-01-31T18:00:00Z")
		}
	case into.Kind() == reflect.String:
		if node.Kind != yaml.ScalarNode {
			return e.mistake("text")
		}
		into.SetString(node.Value) // as typed, so that 1.10 is not 1.1
	case into.Kind() == reflect.Bool:
		if node.Kind != yaml.ScalarNode || node.Decode(target) != nil {
			return e.mistake("true or false, with no quotes")
		}
	case !f.isWholeNumber(node) || node.Decode(target) != nil:
		return e.mistake(f.describeNumber(into))
	}
	return nil
}

func (f Format) isWholeNumber(node *yaml.Node) bool {
	return node.ShortTag() == "!!int" && wholeNumber.MatchString(node.Value) &&
		(f.Signed || !strings.ContainsAny(node.Value, "+-")) && (f.Hex || !strings.HasPrefix(node.Value, "0x"))
}

func (f Format) describeNumber(number reflect.Value) string {
	least, most := int64(0), ^uint64(0)>>(64-number.Type().Bits())
	if number.CanInt() {
		least, most = int64(-1)<<(number.Type().Bits()-1), most>>1
	}
	banned := "quotes, unit or leading zero"
	if !f.Signed {
		least, banned = 0, "sign, "+banned
	}
	return fmt.Sprintf("a whole number from %d to %d, with no %s", least, most, banned)
}

// fields are a struct's, by their keys in a file.
type fields struct {
	keys, readOnly []string
	index          map[string][]int
}

// knownFields holds the *fields of each reflect.Type, as they are slow to list.
var knownFields sync.Map

func fieldsOf(t reflect.Type) *fields {
	cached, _ := knownFields.Load(t)
	if known, ok := cached.(*fields); ok {
		return known
	}
	found := &fields{index: map[string][]int{}}
	for _, field := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(cmp.Or(field.Tag.Get("yaml"), field.Tag.Get("json")), ",")
		if field.Tag.Get("readonly") != "" {
			found.readOnly = append(found.readOnly, key)
		} else if key != "" {
			found.keys, found.index[key] = append(found.keys, key), field.Index
		}
	}
	knownFields.Store(t, found)
	return found
}
