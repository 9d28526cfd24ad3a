package stream

import (
	"slices"
	"strings"
	"unicode"

	"qpacer/rdma"
)

// isComm accepts a process's command name.
func isComm(text string) bool {
	return len(text) <= maxWordBytes && !strings.ContainsFunc(text, unicode.IsControl)
}

// isWord accepts a short name or code. Like the other checks in this file, it runs for every group of every
// report, so it looks only at characters and uses no regular expression.
func isWord(text string) bool { return len(text) <= maxWordBytes && madeOf(text, "") }

func areWords(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !isWord(text) })
}

// isPolicyName also takes the colon that follows a tenant's name.
func isPolicyName(text string) bool { return len(text) <= maxWordBytes && madeOf(text, ":") }

func arePolicyNames(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !isPolicyName(text) })
}

// isLabelSet accepts pairs of a key and a value, in the order of their keys.
func isLabelSet(labels rdma.LabelSet) bool {
	if labels == "" {
		return true
	}

	pairs := 0
	last := ""
	for pair := range strings.SplitSeq(string(labels), ",") {
		key, value, paired := strings.Cut(pair, "=")
		pairs++
		if key <= last || pairs > rdma.MaxLabels {
			return false
		}
		validKey := len(key) <= maxLabelKeyBytes && madeOf(key, "/")
		if !paired || !validKey || !isWord(value) {
			return false
		}
		last = key
	}
	return true
}

// madeOf reports whether text has only letters, digits, "-", "_", "." and the characters of extra.
func madeOf(text, extra string) bool {
	for _, c := range []byte(text) {
		plain := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.'
		if !plain && strings.IndexByte(extra, c) < 0 {
			return false
		}
	}
	return true
}
