package policy

import (
	"errors"
	"maps"
	"slices"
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
	// Weight sets the share's part of what the guarantees leave. The default is 1.
	Weight *float64 `json:"weight,omitempty" example:"2"`
	// Guarantee is a rate that the share gets before any other is served. What the share does not use is lent to the others.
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
	if err := s.checkSharingLabel("per", s.Per); err != nil {
		return err
	}
	if err := s.checkSharingLabel("share_by", s.ShareBy); err != nil {
		return err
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
		guaranteed += share.GuaranteeKbps()
	}
	if guaranteed > rate {
		return field.Errorf("shares", "the guarantees add up to %s, which is more than the rate of %s: lower them, or raise the rate", guaranteed, rate)
	}
	s.Shares = shares
	return nil
}

// checkSharingLabel checks the label's key that the field at path holds. The key may be "".
func (s *Spec) checkSharingLabel(path, key string) error {
	if key == "" {
		return nil
	}
	if s.Scope == ScopeQP {
		return field.Errorf(path, "only a budget is shared: %w", makeBudget)
	}
	if err := rdma.CheckLabelKey(key); err != nil {
		return field.In(path, err)
	}
	return nil
}

func (s Share) normalize() (Share, error) {
	if s.Weight == nil {
		s.Weight = new(1.0)
	}
	inRange := *s.Weight >= MinWeight && *s.Weight <= MaxWeight // NaN fails both comparisons.
	if !inRange {
		return s, field.Errorf("weight", "use a number from %v to %d, or leave it out for 1", MinWeight, MaxWeight)
	}

	text := strings.TrimSpace(s.Guarantee)
	rate, err := rdma.ParseRate(text)
	switch {
	case text == "" || text == "0" || errors.Is(err, rdma.ErrZeroRate):
		s.Guarantee = ""
	case err != nil:
		return s, field.In("guarantee", err)
	default:
		s.Guarantee = rate.String()
	}
	return s, nil
}
