package terminal

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
)

// JSON writes a value as indented JSON.
func (w *Writer) JSON(value any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	w.write(escapeQuoted(text.String(), jsonEscape))
	return nil
}

// YAML writes a value with the keys, order and digits that it has in JSON.
func (w *Writer) YAML(value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(escapeQuoted(string(text), yamlEscape)), &document); err != nil {
		return err
	}
	walk(&document, func(node *yaml.Node) {
		// Style 0 drops JSON's braces and quotes.
		isSafeUnquoted := readsAsText.MatchString(node.Value) && !oldBoolean.MatchString(node.Value)
		if node.Kind != yaml.ScalarNode || isSafeUnquoted {
			node.Style = 0
		}
	})
	return w.YAMLNode(&document)
}

// Other programs read YAML 1.1, in which "no" is false and 12:30 a number, so such text keeps its quotes.
var (
	readsAsText = regexp.MustCompile(`^[A-Za-z]|bps$`)
	oldBoolean  = regexp.MustCompile(`^(?i:y|n|yes|no|on|off)$`)
)

// YAMLItems writes {"items": [...]} a part at a time, since a node costs many times its text.
func YAMLItems[T any](w *Writer, items []T) error {
	if len(items) == 0 {
		w.write("items: []\n")
		return nil
	}
	w.write("items:\n")
	for part := range slices.Chunk(items, 256) {
		if err := w.YAML(part); err != nil {
			return err
		}
	}
	return nil
}

// YAMLNode writes a document in the styles that its nodes have.
func (w *Writer) YAMLNode(document *yaml.Node) error {
	walk(document, func(node *yaml.Node) {
		if strings.ContainsFunc(node.Value, hidden) {
			node.Style = yaml.DoubleQuotedStyle // the only one with escapes
		}
	})
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return err
	}
	w.write(escapeQuoted(text.String(), yamlEscape))
	return nil
}

func walk(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, inner := range node.Content {
		walk(inner, visit)
	}
}

// escapeQuoted escapes a document's hidden characters, except for the ends of its lines. They must all stand
// within double quotes, since only there does an escape mean the same character.
func escapeQuoted(document string, spell func(rune) string) string {
	return replaceHidden(document, func(r rune) string {
		if r == '\n' {
			return "\n"
		}
		return spell(r)
	})
}

func jsonEscape(r rune) (escape string) {
	for _, unit := range utf16.AppendRune(nil, r) {
		escape += fmt.Sprintf(`\u%04x`, unit)
	}
	return escape
}

func yamlEscape(r rune) string {
	if utf16.RuneLen(r) == 2 {
		return fmt.Sprintf(`\U%08x`, r)
	}
	return jsonEscape(r)
}
