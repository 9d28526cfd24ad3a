package policy

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
	"unicode/utf8"

	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// Scope is what shares a policy's rate.
type Scope string

// A policy with ScopeQP is a cap. A policy with either other scope is a budget.
const (
	ScopeQP     Scope = "qp"
	ScopeDevice Scope = "device"
	ScopeFleet  Scope = "fleet"
)

// Unlimited is the rate of an exemption.
const Unlimited = "unlimited"

// Limits on a policy's free text, in bytes.
const (
	MaxDescriptionBytes = 2048
	MaxOwnerBytes       = 128
)

// Spec is a policy as its author wrote it.
type Spec struct {
	// Name is TENANT:NAME for a tenant's policy, which applies only to that tenant's QPs and can only lower their limits.
	Name        string `json:"name" example:"train"`
	Description string `json:"description"`
	// Owner says who manages the policy. Pruning deletes only its own owner's policies.
	Owner string `json:"owner"`
	// Priority decides among policies that match a QP: the highest wins, then the lowest rate, then the first name.
	Priority int32 `json:"priority"`
	// DeviceSelector is a Kubernetes label selector over host and device labels, and host, device, driver and model.
	DeviceSelector string `json:"device_selector" example:"driver=bnxt_re"`
	// QPSelector is a Kubernetes label selector over the QP's labels, and type.
	QPSelector string `json:"qp_selector" example:"tenant=train"`
	// MatchAll confirms that a policy with no selector is meant for every QP.
	MatchAll bool `json:"match_all"`
	// Rate is a decimal with kbps, Mbps, Gbps or Tbps, or "unlimited".
	Rate string `json:"rate" example:"5Gbps"`
	// RateKbps may stand in for Rate. It is 0 beside "unlimited".
	RateKbps *rdma.Kbps `json:"rate_kbps" swaggertype:"integer" example:"5000000"`
	// MaxBurstBytes and TypicalPacketBytes need a device that takes a burst. 0 leaves the device's default.
	MaxBurstBytes      uint32 `json:"max_burst_bytes"`
	TypicalPacketBytes uint16 `json:"typical_packet_bytes"`
	// Scope gives the rate to each QP, or shares it among the QPs of each device or of the fleet.
	Scope Scope `json:"scope"`
	// Per gives each value of this label a pool of its own, with the whole rate. QPs without the label share one pool.
	// It is a label of the QP, device or host, or one of host, device, driver, model and type.
	Per string `json:"per,omitempty" example:"rack"`
	// ShareBy divides each pool among this label's values first, and then among each value's QPs.
	ShareBy string `json:"share_by,omitempty" example:"tenant"`
	// Shares are by value of ShareBy. A value that is not listed has weight 1 and no guarantee.
	Shares map[string]Share `json:"shares,omitempty"`
	// Clamp moves a rate outside a device's range to the nearest that it takes.
	Clamp bool `json:"clamp"`
	// AllowPartial stores the policy even though some QPs cannot be limited.
	AllowPartial bool `json:"allow_partial"`
	// Overwrite lets the policy replace a limit of the application's that cannot be read, as on a real mlx5.
	Overwrite bool `json:"overwrite"`
	// ExpiresAt is when the policy ends, also on hosts that are cut off, or null for never.
	ExpiresAt *time.Time `json:"expires_at" format:"date-time" extensions:"x-nullable"`
}

// Equal reports whether two normalised specs say the same.
func (s Spec) Equal(other Spec) bool { return reflect.DeepEqual(s, other) }

// Normalize checks the spec, and fills in what it may leave out. Errors name the field at fault.
func (s Spec) Normalize() (Spec, error) {
	if err := CheckName(s.Name); err != nil {
		return s, field.In("name", err)
	}
	if err := checkText(s.Description, MaxDescriptionBytes); err != nil {
		return s, field.In("description", err)
	}
	if err := CheckOwner(s.Owner); err != nil {
		return s, err
	}

	s.Scope = cmp.Or(s.Scope, ScopeQP)
	s.Scope = Scope(strings.ToLower(string(s.Scope)))
	if s.Scope != ScopeQP && s.Scope != ScopeDevice && s.Scope != ScopeFleet {
		return s, field.Errorf("scope", "%.40q is not a scope: use qp, device or fleet", s.Scope)
	}

	rate, err := s.rate()
	if err != nil {
		return s, err
	}
	s.Rate = Unlimited
	s.RateKbps = &rate
	if rate != 0 {
		s.Rate = rate.String()
	}

	s.DeviceSelector = strings.TrimSpace(s.DeviceSelector)
	s.QPSelector = strings.TrimSpace(s.QPSelector)
	if s.ExpiresAt != nil {
		s.ExpiresAt = new(s.ExpiresAt.UTC())
	}

	if err := s.checkOnlyLowers(rate); err != nil {
		return s, err
	}
	if err := s.checkCombination(rate); err != nil {
		return s, err
	}
	err = s.normalizeSharing(rate)
	return s, err
}

// checkCombination refuses fields that are valid alone but not together. A rate of 0 is an exemption.
func (s Spec) checkCombination(rate rdma.Kbps) error {
	switch {
	case s.DeviceSelector == "" && s.QPSelector == "" && !s.MatchAll:
		return field.Pairf("device_selector", "qp_selector", "give at least one, or %w to limit every QP of the fleet", setMatchAll)
	case s.Scope == ScopeQP && rate > rdma.MaxQPRate:
		return field.Errorf("rate", "%s is more than a QP's 32-bit rate holds: use at most %s, or %w", rate, rdma.MaxQPRate, shareRate)
	case rate == 0 && s.Scope != ScopeQP:
		return field.Errorf("scope", `"unlimited" cannot be shared: give a rate, or %w`, limitEachQP)
	case rate == 0 && s.ShapesBursts():
		return field.Pairf("max_burst_bytes", "typical_packet_bytes", `they mean nothing beside "unlimited": %w`, dropBurst)
	case s.ExpiresAt != nil && (s.ExpiresAt.Year() > 9999 || s.ExpiresAt.Year() < 1970):
		return field.Errorf("expires_at", "use a year from 1970 to 9999")
	}
	return nil
}

// ShapesBursts reports whether the policy sets a burst or a packet size.
func (s Spec) ShapesBursts() bool { return s.MaxBurstBytes != 0 || s.TypicalPacketBytes != 0 }

// rate reconciles the two ways to give a rate. It returns 0 for an exemption.
func (s Spec) rate() (rdma.Kbps, error) {
	if s.Rate == "" {
		switch {
		case s.RateKbps == nil:
			return 0, field.Errorf("rate", `give one, such as "5Gbps" or "unlimited"`)
		case *s.RateKbps == 0:
			return 0, field.Errorf("rate_kbps", `zero is not a rate: give at least 1, or "rate": "unlimited"`)
		case *s.RateKbps > rdma.MaxRate:
			return 0, field.Errorf("rate_kbps", "the most is %d", rdma.MaxRate)
		}
		return *s.RateKbps, nil
	}
	var rate rdma.Kbps
	if !strings.EqualFold(strings.TrimSpace(s.Rate), Unlimited) {
		var err error
		rate, err = rdma.ParseRate(s.Rate)
		if err != nil {
			return 0, field.In("rate", err)
		}
	}
	if s.RateKbps != nil && *s.RateKbps != rate {
		return 0, field.Pairf("rate", "rate_kbps", "%q is %d kbps, not %d: send only one of them", s.Rate, rate, *s.RateKbps)
	}
	return rate, nil
}

// CheckOwner accepts the name of whoever manages a policy.
func CheckOwner(owner string) error {
	if err := checkText(owner, MaxOwnerBytes); err != nil {
		return field.In("owner", err)
	}
	return nil
}

func checkText(text string, maxBytes int) error {
	if len(text) > maxBytes {
		return fmt.Errorf("%d bytes are too many: the most is %d", len(text), maxBytes)
	}
	if strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		return errors.New("remove the NUL bytes and whatever is not UTF-8")
	}
	return nil
}
