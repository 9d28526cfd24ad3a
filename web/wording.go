package web

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// labels are what the pages call the API's fields and parameters.
var labels = map[string]string{
	"name": "Name", "rate": "Rate", "scope": "Applies to", "qp_selector": "QP selector", "device_selector": "Device selector",
	"ttl": "Lifetime", "expires_at": "Expiry", "description": "Description", "allow_partial": "Allow partial", "clamp": "Clamp", "overwrite": "Overwrite",
	"match_all": "Match all", "priority": "Priority", "owner": "Owner", "max_burst_bytes": "Burst", "typical_packet_bytes": "Packet size",
	"per": "A pool for each", "share_by": "Share by", "shares": "Shares",
	"replace": "Replace", "by": "Group by", "policy": "Policy", "status": "Status", "severity": "Severity", "code": "Kind", "revision": "Revision",
	"from": "From", "to": "To", "range": "Range", "host": "Host",
}

func label(field string) string { return cmp.Or(labels[field], field) }

var (
	// routeHint ends some of the API's messages with a route to call.
	routeHint = regexp.MustCompile(`: /v1/\S+ lists .*`)
	// fieldAtStart is how a message names the one or two fields at fault.
	fieldAtStart = regexp.MustCompile(`^([a-z_]+)(?:, ([a-z_]+))?: `)
	// fieldOrQuote matches quoted text too, so that what a user typed is passed over.
	fieldOrQuote = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:ttl|[a-z]+(?:_[a-z]+)+)\b`)
	// formAdvice is advice on what to send, as advice on what to do in the form.
	formAdvice = strings.NewReplacer(
		"send the whole set with replace=true, or --replace", "tick Replace, and show the plan again",
		`set "match_all": true`, "tick Match all", "set clamp", "tick Clamp", "set overwrite", "tick Overwrite", "set allow_partial", "tick Allow partial",
		"the policy's ttl", "the policy's lifetime", "a ttl, or null", "a lifetime, or neither", "such as by=tenant", "such as tenant", "set them to 0", "leave them empty",
		"share it with scope device or fleet", "apply it to QPs together", "use scope qp", "apply it to each QP",
		"set scope to device or fleet", "apply it to QPs together", `name it, as in "share_by": "tenant"`, "name it in Share by",
	)
)

// sentence puts one of the API's messages into the words of the pages.
func sentence(text string) string {
	text = formAdvice.Replace(routeHint.ReplaceAllString(text, ""))
	var start string
	if names := fieldAtStart.FindStringSubmatch(text); names != nil {
		start = label(names[1])
		text = text[len(names[0]):]
		if names[2] != "" {
			start += " and " + label(names[2])
		}
		start += ": "
	}
	text = start + fieldOrQuote.ReplaceAllStringFunc(text, func(word string) string { return label(word) })
	text = strings.TrimSuffix(text, ".") + "."
	// A counter's name keeps its spelling.
	if word, _, _ := strings.Cut(text, " "); strings.Contains(word, "_") {
		return text
	}
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}
