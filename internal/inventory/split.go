package inventory

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// Part is what one host printed, out of a text that may gather many.
type Part struct {
	// Host is "" where the text does not name it: it may be the only one, or be marked by a task's number.
	Host string
	Text string
	// mark is the prefix or heading that set it apart.
	mark string
}

// Split sorts the output of ansible, clush or pdsh by host. Any other text is one part, without the
// prefix that its lines share. Strays are the lines of a text of several hosts that belong to none,
// such as pdsh's complaints.
func Split(text []byte) (parts []Part, strays []string, err error) {
	plain, err := plainText(text)
	if err != nil {
		return nil, nil, fmt.Errorf("decode the text: %w", err)
	}
	parts, strays, err = splitByPrefix(plain, true)
	if len(parts) == 1 {
		parts, err = splitByHeading(parts[0].Text)
	}
	return parts, strays, err
}

const maxHosts = 20_000

var errTooManyHosts = fmt.Errorf("the text is the output of over %d hosts, or its lines have prefixes that keep changing: split it, or remove them", maxHosts)

// maxPrefixBytes is how far into a line a tool's output is looked for.
const maxPrefixBytes = 320

var (
	// opening finds what stands before the words with which the tools start a device or a record. Prose and
	// commands also say "link mlx5_0/1", so before "link" a prefix must not end in a letter, except the Z of a time.
	opening = regexp.MustCompile(`^([^"{}]*?)(?:hca_id: *\S+ *$|\bCA:? '|Infiniband device '|\b\d+: \S+: node_type |[\[{ ]*"if(?:index|name)" *:)` +
		`|^((?:[^"{}]*?[^A-Ya-z ])??) *\blink \S+/(?:\d+|-)(?: |$)`)
	openingWords = []string{"hca_id:", "CA", "Infiniband device", "node_type", `"if`, "link "}
	// stamp is a part of a prefix that changes from line to line: a time, or a line's number.
	stamp = regexp.MustCompile(`\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} +\d{1,2} |\b)\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?\]?` +
		`|^ *\[ *\d+\.\d+\]|^ *\d+(?:\.\d+)?(?: |$)`)
	hostPrefix = regexp.MustCompile(`(?:^| )([\w.-]*[A-Za-z.][\w.-]*) *[:|]$`)
)

// prefixOf reports whether the line opens a device or a record, and what stands before that.
func prefixOf(line string) (string, bool) {
	line = strings.TrimSpace(line[:min(len(line), maxPrefixBytes)])
	if strings.HasPrefix(line, "link ") { // whatever a process calls itself further on
		return "", strings.Contains(line, "/")
	}
	if !slices.ContainsFunc(openingWords, func(word string) bool { return strings.Contains(line, word) }) {
		return "", false
	}
	found := opening.FindStringSubmatch(line)
	if found == nil || ansibleHeading.MatchString(line) {
		return "", false
	}
	prefix := strings.TrimSpace(found[1] + found[2])
	if strings.Trim(prefix, "[], ") == "" && strings.Contains(line, `"if`) { // JSON's own punctuation
		prefix = ""
	}
	return prefix, true
}

// prefixes yields the prefix of each line that opens a device or a record, and passes over most repeats.
func prefixes(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		last := "\n" // no line with text starts so
		for line := range strings.Lines(text) {
			// Most lines of a large text are records with the last one's prefix, and need no regular expression.
			rest, hasLastPrefix := strings.CutPrefix(strings.TrimLeft(line, " "), last)
			if hasLastPrefix && strings.HasPrefix(strings.TrimLeft(rest, " "), "link ") {
				continue
			}
			prefix, opens := prefixOf(line)
			if !opens {
				continue
			}
			last = prefix
			if !yield(prefix) {
				return
			}
		}
	}
}

func withoutStamps(text string) string {
	var out strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		if at := stamp.FindStringIndex(line[:min(len(line), maxPrefixBytes)]); at != nil {
			line = line[:at[0]] + line[at[1]:]
		}
		out.WriteString(line + "\n")
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// splitByPrefix makes a part of each prefix that a device or a record has. A sole part keeps its lines' numbers.
func splitByPrefix(text string, maybeStamped bool) (_ []Part, strays []string, _ error) {
	known := map[string]bool{}
	for prefix := range prefixes(text) {
		if maybeStamped && !known[prefix] && stamp.MatchString(prefix+" ") {
			return splitByPrefix(withoutStamps(text), false)
		}
		known[prefix] = true
		if len(known) > maxHosts {
			return nil, nil, errTooManyHosts
		}
	}
	longest := 0
	for prefix := range known {
		longest = max(longest, len(prefix))
	}
	if longest == 0 {
		return []Part{{Text: text}}, nil, nil
	}

	var sorted sorter
	for line := range strings.Lines(text) {
		line = strings.TrimLeft(line, " ")
		// n becomes the length of the longest known prefix that the line has.
		n := min(len(line), longest)
		for n > 0 && !known[line[:n]] {
			n--
		}
		prefix := line[:n]
		switch {
		case len(known) == 1:
			sorted.add("", line[n:])
		case known[prefix]:
			sorted.add(prefix, line[n:])
		case strings.Contains(line, ": "):
			strays = append(strays, strings.TrimSpace(line))
		}
	}
	return sorted.parts(hostOfPrefix), strays, nil
}

var (
	// ansibleHeading has the output itself in its second group if ansible ran with --one-line.
	ansibleHeading = regexp.MustCompile(`^ *(\S+) \| (?:CHANGED|SUCCESS|FAILED|UNREACHABLE)\b(?:.*?\| \(stdout\) (.*))?`)
	// rule stands above and below a host's name in the output of clush -b and of dshbak.
	rule = regexp.MustCompile(`^-{15,16}$`)
)

// splitByHeading makes a part of each host that a heading names. A sole part keeps its lines' numbers.
func splitByHeading(text string) ([]Part, error) {
	if !strings.Contains(text, " | ") && !strings.Contains(text, "-----") {
		return []Part{{Text: text}}, nil
	}
	var sorted sorter
	var host string
	var above [2]string // the last two lines
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		if heading := ansibleHeading.FindStringSubmatch(line); heading != nil {
			host = heading[1]
			line = strings.ReplaceAll(heading[2], `\n`, "\n") + "\n"
		} else if rule.MatchString(trimmed) && trimmed == above[0] && above[1] != "" {
			host = strings.TrimSuffix(above[1], " (1)")
			trimmed = "" // the lower rule is not also the next heading's upper one
		}
		sorted.add(host, line)
		if len(sorted.order) > maxHosts {
			return nil, errTooManyHosts
		}
		above = [2]string{above[1], trimmed}
	}

	parts := sorted.parts(func(host string) string { return host })
	// What stands above the first heading is a prompt or warnings, unless it opens a device or a record.
	hasPreamble := len(parts) > 1 && parts[0].Host == ""
	if hasPreamble && slices.Collect(prefixes(parts[0].Text)) == nil {
		parts[1].Text = strings.Repeat("\n", strings.Count(parts[0].Text, "\n")) + parts[1].Text
		return parts[1:], nil
	}
	return parts, nil
}

// sorter gathers lines into parts, in the order in which their marks first appear.
type sorter struct {
	order []Part
	texts map[string]*strings.Builder
}

func (s *sorter) add(mark, line string) {
	if s.texts[mark] == nil {
		if s.texts == nil {
			s.texts = map[string]*strings.Builder{}
		}
		s.order = append(s.order, Part{mark: mark})
		s.texts[mark] = &strings.Builder{}
	}
	s.texts[mark].WriteString(line)
}

// parts returns what has been gathered. host finds a host's name in a mark.
func (s *sorter) parts(host func(mark string) string) []Part {
	for i, part := range s.order {
		s.order[i].Host = host(part.mark)
		s.order[i].Text = s.texts[part.mark].String()
	}
	return s.order
}

func hostOfPrefix(prefix string) string {
	if found := hostPrefix.FindStringSubmatch(prefix); found != nil {
		return found[1]
	}
	return ""
}

// String names the part in a message.
func (p Part) String() string {
	return cmp.Or(p.Host, fmt.Sprintf("the lines marked %.40q", p.mark))
}
