// Package terminal writes text, tables, JSON and YAML so that nothing in the data can act on a
// terminal. Colour and cursor movement come from this package alone, and go to terminals only.
package terminal

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// hidden reports whether a character acts or hides, and does not show: controls, bidi overrides and
// the like. The two joiners stay, as scripts and emoji are spelt with them.
func hidden(r rune) bool { return !unicode.IsGraphic(r) && r != '\u200c' && r != '\u200d' }

// replaceHidden also turns what is not UTF-8 into U+FFFD.
func replaceHidden(text string, spell func(rune) string) string {
	var shown strings.Builder
	for _, r := range text {
		if hidden(r) {
			shown.WriteString(spell(r))
		} else {
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

// Escape makes text safe to show on one line.
func Escape(text string) string {
	return replaceHidden(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// Style is a colour or weight, by its ANSI code.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Text is text with a style, which Printf and tables show where there is colour.
type Text struct {
	Style Style
	Value string
}

// Of gives text the style.
func (s Style) Of(value string) Text { return Text{s, value} }

func (t Text) String() string { return t.Value }

// Writer is standard output or standard error.
type Writer struct {
	out io.Writer
	// tty is nil unless out is a terminal that can redraw.
	tty    *os.File
	colour bool
	err    error
}

// New returns a writer that uses colour if out is a terminal and NO_COLOR is not set.
func New(out io.Writer) *Writer {
	w := &Writer{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		w.tty = file
		w.colour = os.Getenv("NO_COLOR") == ""
	}
	return w
}

// IsTerminal reports whether the output can be redrawn.
func (w *Writer) IsTerminal() bool { return w.tty != nil }

// Size is that of the terminal, or else 80 by 24.
func (w *Writer) Size() (columns, rows int) {
	if w.tty != nil {
		if columns, rows, err := term.GetSize(int(w.tty.Fd())); err == nil && columns > 0 && rows > 0 {
			return columns, rows
		}
	}
	return 80, 24
}

// Err returns the first failure to write, such as a full disk's.
func (w *Writer) Err() error { return w.err }

func (w *Writer) write(text string) {
	if w.err == nil {
		_, w.err = io.WriteString(w.out, text)
	}
}

// Printf trusts its format, and escapes every argument.
func (w *Writer) Printf(format string, args ...any) {
	escaped := make([]any, len(args))
	for i, arg := range args {
		escaped[i] = argument{w, arg}
	}
	w.write(fmt.Sprintf(format, escaped...))
}

// argument wraps one of Printf's arguments, so that it is escaped once formatted, and then given its style.
type argument struct {
	w     *Writer
	value any
}

func (a argument) Format(state fmt.State, verb rune) {
	text, _ := a.value.(Text)
	formatted := fmt.Sprintf(fmt.FormatString(state, verb), a.value)
	fmt.Fprint(state, a.w.paint(text.Style, Escape(formatted)))
}

func (w *Writer) paint(style Style, escaped string) string {
	if !w.colour || style == Plain {
		return escaped
	}
	return "\x1b[" + string(style) + "m" + escaped + "\x1b[0m"
}
