package web

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"qpacer/internal/wording"
	"qpacer/policy"
	"qpacer/wire"
)

// problemSentence puts a problem into the words of the pages, by its fields and its remedy.
func problemSentence(problem *wire.Problem) string {
	text := wording.ForPage(problem.Detail, problem.Remedy)
	if problem.Plan != nil { // A refusal quotes the messages of its plan's groups.
		for _, group := range problem.Plan.Groups {
			onPage := wording.ForPage(group.Message, wording.RemedyFor(group.Reason))
			text = strings.Replace(text, group.Message, onPage, 1)
		}
	}

	keys := problem.Field
	labels := wording.Label(problem.Field)
	if problem.OtherField != "" {
		keys += ", " + problem.OtherField
		labels += " and " + wording.Label(problem.OtherField)
	}
	if fault, startsWithKeys := strings.CutPrefix(text, keys+": "); startsWithKeys {
		text = labels + ": " + fault
	}
	return sentence(text)
}

// outcomeSentence puts the message that explains a reason into the words of the pages.
func outcomeSentence(message string, reason policy.Reason) string {
	return sentence(wording.ForPage(message, wording.RemedyFor(reason)))
}

// keyOrQuote matches the keys of the API that are not also English words. It matches quoted text too, so
// that a key within what a user typed is passed over.
var keyOrQuote = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:ttl|[a-z]+(?:_[a-z]+)+)\b`)

// sentence gives one of the API's messages a capital and a full stop, and calls fields by their labels.
func sentence(text string) string {
	text = keyOrQuote.ReplaceAllStringFunc(text, func(key string) string {
		if key == "ttl" { // This label is a common noun: "the policy's lifetime".
			return strings.ToLower(wording.Label(key))
		}
		return wording.Label(key)
	})
	text = strings.TrimSuffix(text, ".") + "."

	firstWord, _, _ := strings.Cut(text, " ")
	if strings.Contains(firstWord, "_") { // A counter's name keeps its spelling.
		return text
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}
