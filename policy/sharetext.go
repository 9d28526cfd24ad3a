package policy

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// SpellShares writes shares on one line, as ParseShares reads them.
func SpellShares(shares map[string]Share) string {
	var entries []string
	for _, value := range slices.Sorted(maps.Keys(shares)) {
		entry := value + ":"
		share := shares[value]
		if share.Weight != nil {
			entry += " weight=" + strconv.FormatFloat(*share.Weight, 'f', -1, 64)
		}
		if share.Guarantee != "" {
			entry += " guarantee=" + share.Guarantee
		}
		entries = append(entries, entry)
	}
	return strings.Join(entries, "; ")
}

var (
	// shareEntry matches one share. Its groups are the label's value, and all the terms after it.
	shareEntry = regexp.MustCompile(`^\s*([^\s:=]+)\s*:?((?:[\s,]*(?i:weight|guarantee)\s*[=:]\s*[\d.]+(?: ?[kKmMgGtT][bB][\w/]*)?)*)[\s,]*$`)
	// shareTerm matches one term, such as "weight=2". Its groups are the name and the amount.
	shareTerm = regexp.MustCompile(`((?i:weight|guarantee))\s*[=:]\s*([\d.]+(?: ?[kKmMgGtT][bB][\w/]*)?)`)
)

// ParseShares reads text such as "llm: weight=2 guarantee=200Gbps; etl: weight=0.5". Normalize checks the values.
func ParseShares(text string) (map[string]Share, error) {
	shares := map[string]Share{}
	isSeparator := func(r rune) bool { return r == ';' || r == '\n' }
	for entry := range strings.FieldsFuncSeq(text, isSeparator) {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		parts := shareEntry.FindStringSubmatch(entry)
		if parts == nil {
			return nil, fmt.Errorf(`%.80q is not a share: write "llm: weight=2 guarantee=200Gbps", with semicolons between shares`, strings.TrimSpace(entry))
		}

		value := parts[1]
		if _, twice := shares[value]; twice {
			return nil, fmt.Errorf("%.80q is given twice: keep one", value)
		}
		share, err := parseTerms(parts[2])
		if err != nil {
			return nil, err
		}
		shares[value] = share
	}
	return shares, nil
}

// parseTerms reads text such as "weight=2 guarantee=200Gbps".
func parseTerms(text string) (share Share, err error) {
	for _, term := range shareTerm.FindAllStringSubmatch(text, -1) {
		name := term[1]
		amount := term[2]
		if strings.EqualFold(name, "guarantee") {
			share.Guarantee = amount
			continue
		}
		weight, err := strconv.ParseFloat(amount, 64)
		if err != nil {
			return share, fmt.Errorf("%.40q is not a weight: give a number", amount)
		}
		share.Weight = &weight
	}
	return share, nil
}
