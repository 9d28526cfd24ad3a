package strictyaml

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"qpacer/internal/plumbing/strict"
	"qpacer/policy"
)

var (
	// wholeNumber leaves out what YAML would misread in silence: it cuts 1.5 down to 1, and takes 010 for 8.
	wholeNumber = regexp.MustCompile(`^([-+]?(0|[1-9][0-9_]*)|0x[0-9a-fA-F]+)$`)
	// decimal likewise leaves out 010, and what is not finite.
	decimal = regexp.MustCompile(`^[-+]?((0|[1-9][0-9_]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$`)
)

// Decode fills what into points to: text, a number, a bool, a time, or a struct, map, slice or
// pointer of these. A key with no value gives the zero value. A key whose field has a readonly tag is
// passed over: only the server sets it, and a file may have it because it was saved from an answer.
func (e Entry) Decode(into any) error {
	return strict.Decoder{}.Decode(&fileInput{Entry: e}, reflect.ValueOf(into).Elem())
}

// fileInput is an entry as a strict.Input.
type fileInput struct {
	Entry
	// shape is what the entry is read as. Open sets it.
	shape strict.Shape
	// inMap marks a map's value, such as a label's.
	inMap bool
}

// Open refuses a value that YAML would read as tagged. It leaves the check of the shape to the method that reads the value.
func (in *fileInput) Open(shape strict.Shape) (isNull bool, err error) {
	node := in.Value
	hasTag := node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str"
	// YAML drops a lone "! " before a value without a trace, which would turn the selector "! tenant" into its opposite.
	startsWithLoneBang := in.file.bangs[position{node.Line, node.Column}]
	if hasTag || startsWithLoneBang {
		return false, in.Errorf("YAML takes a leading ! for a tag: put the value in quotes")
	}

	in.shape = shape
	return in.IsNull(), nil
}

// Skip has nothing to do, as the document is parsed already.
func (*fileInput) Skip() error { return nil }

func (in *fileInput) EachItem(visit func(strict.Input) error) error {
	entries, err := in.Items()
	if err != nil {
		return err
	}

	item := &fileInput{} // one serves for all, to save allocations
	for _, entry := range entries {
		*item = fileInput{Entry: entry}
		if err := visit(item); err != nil {
			return err
		}
	}
	return nil
}

func (in *fileInput) EachMember(visit func(string, strict.Input) error) error {
	entries, err := in.Entries()
	if err != nil {
		return err
	}

	member := &fileInput{} // one serves for all, to save allocations
	for _, entry := range entries {
		*member = fileInput{Entry: entry, inMap: in.shape == strict.Map}
		if member.inMap {
			member.Key = in.Key // errors name the map, and the line tells which of its values is meant
		}
		if err := visit(entry.Key, member); err != nil {
			return err
		}
	}
	return nil
}

func (in *fileInput) UnknownKey(known []string) error {
	return fmt.Errorf("line %d: unknown key %.80q: the keys here are %s", in.Line, in.Key, strings.Join(known, ", "))
}

// Require lets a file leave out any key. The caller checks what it has read.
func (*fileInput) Require(string) error { return nil }

func (in *fileInput) Scalar(into reflect.Value) error {
	isText := into.Kind() == reflect.String
	keepsNullAsText := in.inMap && isText // a label may read "null"
	if in.IsNull() && !keepsNullAsText {
		return nil
	}

	switch {
	case into.Type() == reflect.TypeFor[time.Time]():
		return in.readTime(into)
	case isText:
		return in.readText(into)
	case into.Kind() == reflect.Bool:
		return in.readBool(into)
	case into.CanFloat():
		return in.readDecimal(into)
	}
	return in.readWholeNumber(into)
}

func (in *fileInput) readTime(into reflect.Value) error {
	moment, err := policy.ParseTime(in.Value.Value)
	if err != nil {
		return in.Errorf("%w", err)
	}
	into.Set(reflect.ValueOf(moment))
	return nil
}

func (in *fileInput) readText(into reflect.Value) error {
	if in.Value.Kind != yaml.ScalarNode {
		return in.mistake("text")
	}
	into.SetString(in.Value.Value) // as typed, so that 1.10 is not 1.1
	return nil
}

func (in *fileInput) readBool(into reflect.Value) error {
	const want = "true or false, with no quotes"
	if in.Value.Kind != yaml.ScalarNode {
		return in.mistake(want)
	}
	return in.convert(into, want)
}

func (in *fileInput) readDecimal(into reflect.Value) error {
	const want = "a number such as 2 or 0.5, with no quotes, comma or leading zero"
	if !decimal.MatchString(in.Value.Value) {
		return in.mistake(want)
	}
	return in.convert(into, want)
}

// convert has YAML's own decoder read a scalar. If that fails, the error asks for what is wanted.
func (in *fileInput) convert(into reflect.Value, want string) error {
	if err := in.Value.Decode(into.Addr().Interface()); err != nil {
		return in.mistake(want)
	}
	return nil
}

func (in *fileInput) readWholeNumber(into reflect.Value) error {
	format := in.file.Format
	if format.isWholeNumber(in.Value) {
		err := in.Value.Decode(into.Addr().Interface())
		if err == nil {
			return nil
		}
	}

	banned := "quotes, unit or leading zero"
	if !format.Signed {
		banned = "sign, " + banned
	}
	return in.mistake(strict.Range(into, format.Signed) + ", with no " + banned)
}

// isWholeNumber reports whether a node is a whole number in a spelling that the format allows.
func (f Format) isWholeNumber(node *yaml.Node) bool {
	if node.ShortTag() != "!!int" || !wholeNumber.MatchString(node.Value) {
		return false
	}
	bannedSign := !f.Signed && strings.ContainsAny(node.Value, "+-")
	bannedHex := !f.Hex && strings.HasPrefix(node.Value, "0x")
	return !bannedSign && !bannedHex
}
