package inventory

import (
	"regexp"
	"strings"
	"unicode"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// terminalCodes takes no quote or backslash of JSON's with it, since a process may put half a code in its name.
var terminalCodes = regexp.MustCompile(`\x1b(\[[0-9;:?]*[A-Za-z]|\][^\a\x1b\n"\\]*\a|[()][0-9A-Z]|[=>])`)

// plainText undoes what editors, terminals and web pages do to a tool's output.
func plainText(data []byte) (string, error) {
	text, _, err := transform.Bytes(utf.BOMOverride(utf.UTF8.NewDecoder()), data)
	plain := terminalCodes.ReplaceAllLiteralString(string(text), "")
	return strings.Map(plainRune, strings.ReplaceAll(plain, "\r\n", "\n")), err
}

func plainRune(r rune) rune {
	switch {
	case r == '\n' || r == '\r':
		return '\n'
	case r == '\ufeff' || r == '\u200b':
		return -1
	case unicode.IsSpace(r):
		return ' '
	case unicode.IsControl(r): // rdma leaves these unescaped in a process's name, which would break its JSON
		return unicode.ReplacementChar
	}
	return r
}
