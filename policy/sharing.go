package policy

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// Limits on a budget's shares.
const (
	MaxShares = 1000
	MinWeight = 0.001
	MaxWeight = 1_000_000
)

// Share is what one value of a budget's share_by label is entitled to, in each pool.
type Share struct {
	// Weight sets its part of what the guarantees leave. The default is 1.
	Weight *float64 `json:"weight,omitempty" example:"2"`
	// Guarantee is a rate that it gets first, if it wants it. What it leaves is lent to the others.
	Guarantee string `json:"guarantee,omitempty" example:"200Gbps"`
}

// GuaranteeKbps is a normalised share's guarantee, or 0.
func (s Share) GuaranteeKbps() rdma.Kbps {
	rate, _ := rdma.ParseRate(s.Guarantee)
	return rate
}

// normalizeSharing checks per, share_by and shares. It leaves the caller's map as it is.
func (s *Spec) normalizeSharing(rate rdma.Kbps) error {
	s.Per = strings.TrimSpace(s.Per)
	s.ShareBy = strings.TrimSpace(s.ShareBy)
	for _, label := range [][2]string{{"per", s.Per}, {"share_by", s.ShareBy}} {
		if label[1] == "" {
			continue
		}
		if s.Scope == ScopeQP {
			return field.Errorf(label[0], "only a budget is shared: %w", makeBudget)
		}
		if err := rdma.CheckLabelKey(label[1]); err != nil {
			return field.In(label[0], err)
		}
	}
	switch {
	case s.Per != "" && s.Per == s.ShareBy:
		return field.Pairf("per", "share_by", "each pool would have one value of %q to share it: use two different labels, or only one of them", s.Per)
	case len(s.Shares) == 0:
		s.Shares = nil
		return nil
	case s.ShareBy == "":
		return field.Errorf("shares", "they are for the values of a label: %w", nameShareBy)
	case len(s.Shares) > MaxShares:
		return field.Errorf("shares", "%d are too many: the most is %d, and values that are not listed have weight 1", len(s.Shares), MaxShares)
	}
	shares := make(map[string]Share, len(s.Shares))
	var guaranteed rdma.Kbps
	for _, value := range slices.Sorted(maps.Keys(s.Shares)) {
		if value == "" || rdma.LabelValue(value) != value {
			return field.Errorf("shares", "%.80q is not a value that a label can have", value)
		}
		share, err := s.Shares[value].normalize()
		if err != nil {
			return field.In("shares."+value, err)
		}
		shares[value] = share
		guaranteed = guaranteed + share.GuaranteeKbps()
	}
	if guaranteed > rate {
		return field.Errorf("shares", "the guarantees add up to %s, which is more than the rate of %s: lower them, or raise the rate", guaranteed, rate)
	}
	s.Shares = shares
	return nil
}

func (s Share) normalize() (Share, error) {
	if s.Weight == nil {
		s.Weight = new(1.0)
	}
	if inRange := *s.Weight >= MinWeight && *s.Weight <= MaxWeight; !inRange {
		return s, field.Errorf("weight", "use a number from %v to %d, or leave it out for 1", MinWeight, MaxWeight)
	}
	text := strings.TrimSpace(s.Guarantee)
	switch rate, err := rdma.ParseRate(text); {
	case text == "" || text == "0" || errors.Is(err, rdma.ErrZeroRate):
		s.Guarantee = ""
	case err != nil:
		return s, field.In("guarantee", err)
	default:
		s.Guarantee = rate.String()
	}
	return s, nil
}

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
	shareEntry = regexp.MustCompile(`^\s*([^\s:=]+)\s*:?((?:[\s,]*(?i:weight|guarantee)\s*[=:]\s*[\d.]+(?: ?[kKmMgGtT][bB][\w/]*)?)*)[\s,]*$`)
	shareTerm  = regexp.MustCompile(`((?i:weight|guarantee))\s*[=:]\s*([\d.]+(?: ?[kKmMgGtT][bB][\w/]*)?)`)
)

// ParseShares reads text such as "llm: weight=2 guarantee=200Gbps; etl: weight=0.5". Normalize checks the values.
func ParseShares(text string) (map[string]Share, error) {
	shares := map[string]Share{}
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == '\n' }) {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		parts := shareEntry.FindStringSubmatch(entry)
		if parts == nil {
			return nil, fmt.Errorf(`%.80q is not a share: write "llm: weight=2 guarantee=200Gbps", with semicolons between shares`, strings.TrimSpace(entry))
		}
		if _, twice := shares[parts[1]]; twice {
			return nil, fmt.Errorf("%.80q is given twice: keep one", parts[1])
		}
		var share Share
		for _, term := range shareTerm.FindAllStringSubmatch(parts[2], -1) {
			if strings.EqualFold(term[1], "guarantee") {
				share.Guarantee = term[2]
				continue
			}
			weight, err := strconv.ParseFloat(term[2], 64)
			if err != nil {
				return nil, fmt.Errorf("%.40q is not a weight: give a number", term[2])
			}
			share.Weight = &weight
		}
		shares[parts[1]] = share
	}
	return shares, nil
}
