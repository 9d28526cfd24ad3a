package strictyaml

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// Text that was pasted from a page, a chat or a terminal brings things with it that its reader cannot see,
// and that the parser's messages do not name.

const noBreakSpace = "\u00a0"

var (
	// fenced is a whole text inside a Markdown code fence. Its groups are the space before the fence and the lines inside.
	fenced = regexp.MustCompile("(?s)\\A(\\s*)(?:```|~~~)[\\w ]*(\r?\n.*\n)(?:```|~~~)\\s*\\z")
	// layout is a line's indentation, its dashes, and its key with the space after it.
	layout = regexp.MustCompile(`(?m)^[- \x{a0}]*(?:"?[\w./-]+"?:[ \x{a0}]+)?`)
)

// unpasted drops a fence around the whole text, and no-break spaces that can only be layout. Lines keep their numbers.
func unpasted(text []byte) []byte {
	start := bytes.TrimSpace(text)
	startsWithFence := bytes.HasPrefix(start, []byte("```")) || bytes.HasPrefix(start, []byte("~~~"))
	if startsWithFence {
		text = fenced.ReplaceAll(text, []byte("$1$2"))
	}

	if !bytes.Contains(text, []byte(noBreakSpace)) {
		return text
	}
	return layout.ReplaceAllFunc(text, func(lineStart []byte) []byte {
		return bytes.ReplaceAll(lineStart, []byte(noBreakSpace), []byte(" "))
	})
}

// suspect is something in a line that can make a file unreadable.
type suspect struct {
	pattern *regexp.Regexp
	cause   string
}

var (
	fence       = suspect{regexp.MustCompile("^(?:```|~~~)"), "it is a Markdown code fence: keep only what stands between the fences"}
	prompt      = suspect{regexp.MustCompile(`^(?:\S*[$%]|PS .*>) [a-z]`), "it is a shell's prompt: keep only the file's own lines"}
	jsonComment = suspect{regexp.MustCompile(`^(?:[^"/]|"(?:[^"\\]|\\.)*")*/[/*]`), "it has a comment, which JSON does not allow: remove it, or write it after a #"}
	tabIndent   = suspect{regexp.MustCompile(`^[- ]*\t\s*\S`), "it is indented with a tab, which YAML does not allow: use spaces"}
	strangeGap  = suspect{regexp.MustCompile(`[\x{a0}\x{2000}-\x{200b}\x{202f}]`), "it has a no-break space or another special one, as pasted text may: type a plain space there"}
	curlyQuotes = suspect{regexp.MustCompile(`[“”‘’]`), `it has curly quotes: use " or '`}

	startsAsJSON = regexp.MustCompile(`\A\s*(?:[{[]|/[/*])`)
)

// in returns an error that names the cause if the line has the suspect, or else nil.
func (s suspect) in(number int, line string) error {
	if !s.pattern.MatchString(line) {
		return nil
	}
	return fmt.Errorf("line %d: %s", number, s.cause)
}

// firstIn names the first line that has the suspect, or returns nil.
func (s suspect) firstIn(text []byte) error {
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		if err := s.in(number, line); err != nil {
			return err
		}
	}
	return nil
}

// explainSyntax turns the parser's error into one that names its likely cause.
func explainSyntax(text []byte, err error) error {
	said := strings.TrimPrefix(err.Error(), "yaml: ")
	suspects := []suspect{fence, prompt, tabIndent, strangeGap}
	if startsAsJSON.Match(text) {
		suspects = []suspect{fence, jsonComment, curlyQuotes, strangeGap}
	}
	for _, s := range suspects {
		if cause := s.firstIn(text); cause != nil {
			return fmt.Errorf("%w (the parser says: %.200s)", cause, said)
		}
	}
	return fmt.Errorf("%.200s: check that the file is YAML or JSON in UTF-8, that its lines are indented evenly, and that its quotes and brackets close", said)
}

// explainValue adds a likely cause to an error about a key or a value, if the line that it names has one.
func explainValue(text []byte, err error) error {
	var blamed int
	if _, notALine := fmt.Sscanf(err.Error(), "line %d:", &blamed); notALine != nil {
		return err
	}
	suspects := []suspect{strangeGap, curlyQuotes}
	if startsAsJSON.Match(text) {
		suspects = append(suspects, jsonComment)
	}
	lines := strings.SplitN(string(text), "\n", blamed+1)
	if blamed < 1 || blamed > len(lines) {
		return err
	}
	for _, s := range suspects {
		if cause := s.in(blamed, lines[blamed-1]); cause != nil {
			return fmt.Errorf("%w (%w)", cause, err)
		}
	}
	return err
}
