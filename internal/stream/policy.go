package stream

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// Policy is what a host needs of a policy at one revision.
//
// To add a field, give it the next key and omitempty, and copy it in PolicyOf and spec. An agent that
// meets a key that it does not know enforces none of that policy, so a policy that leaves the field out
// must not send it. rules.Level says when the level rises too.
type Policy struct {
	Name     string `cbor:"1,keyasint"`
	Revision int64  `cbor:"2,keyasint"`
	// Level is the lowest at which an agent may enforce the policy.
	Level          rules.Level `cbor:"3,keyasint"`
	Priority       int32       `cbor:"4,keyasint,omitempty"`
	DeviceSelector string      `cbor:"5,keyasint,omitempty"`
	QPSelector     string      `cbor:"6,keyasint,omitempty"`
	// Kbps is 0 for an exemption.
	Kbps               rdma.Kbps    `cbor:"7,keyasint"`
	MaxBurstBytes      uint32       `cbor:"8,keyasint,omitempty"`
	TypicalPacketBytes uint16       `cbor:"9,keyasint,omitempty"`
	Scope              policy.Scope `cbor:"10,keyasint"`
	Clamp              bool         `cbor:"11,keyasint,omitempty"`
	// ExpiresAt is by the database's clock, which a host follows with a Clock.
	ExpiresAt *time.Time `cbor:"12,keyasint,omitempty"`
	Overwrite bool       `cbor:"13,keyasint,omitempty"`
	Per       string     `cbor:"14,keyasint,omitempty"`
	ShareBy   string     `cbor:"15,keyasint,omitempty"`
	Shares    []Share    `cbor:"16,keyasint,omitempty"`

	// encoded, unless it is nil, is what Encode would make of the rest. See Sealed.
	encoded []byte
	// foreign is the policy's bytes as they arrived, if they have keys that this release does not know. The agent
	// saves those bytes, so that a later agent does not take the known keys for the whole policy.
	foreign []byte
}

// Share is one of a budget's shares. They are sent in the order of their values.
type Share struct {
	Value     string    `cbor:"1,keyasint"`
	Weight    float64   `cbor:"2,keyasint"`
	Guarantee rdma.Kbps `cbor:"3,keyasint,omitempty"`
}

// PolicyOf returns what hosts are sent of a policy.
func PolicyOf(p *rules.Policy) Policy {
	var shares []Share
	for _, value := range slices.Sorted(maps.Keys(p.Shares)) {
		shares = append(shares, Share{value, *p.Shares[value].Weight, p.Shares[value].GuaranteeKbps()})
	}
	return Policy{
		Name: p.Name, Revision: p.Revision, Level: p.Level, Priority: p.Priority, DeviceSelector: p.DeviceSelector, QPSelector: p.QPSelector,
		Kbps: p.Kbps, MaxBurstBytes: p.MaxBurstBytes, TypicalPacketBytes: p.TypicalPacketBytes, Scope: p.Scope, Clamp: p.Clamp, ExpiresAt: p.ExpiresAt,
		Overwrite: p.Overwrite, Per: p.Per, ShareBy: p.ShareBy, Shares: shares,
	}
}

// Sealed returns the policy with its encoding made once, for sending to many hosts. The result must not be changed.
func (p Policy) Sealed() Policy {
	p.encoded = Encode(p)
	return p
}

func (p Policy) spec() policy.Spec {
	spec := policy.Spec{
		Name: p.Name, Priority: p.Priority, DeviceSelector: p.DeviceSelector, QPSelector: p.QPSelector, MatchAll: true,
		RateKbps: &p.Kbps, MaxBurstBytes: p.MaxBurstBytes, TypicalPacketBytes: p.TypicalPacketBytes, Scope: p.Scope, Clamp: p.Clamp, ExpiresAt: p.ExpiresAt,
		Overwrite: p.Overwrite, Per: p.Per, ShareBy: p.ShareBy, Shares: map[string]policy.Share{},
	}
	for _, share := range p.Shares {
		spec.Shares[share.Value] = policy.Share{Weight: &share.Weight, Guarantee: share.Guarantee.String()}
	}
	if p.Kbps == 0 {
		spec.Rate = policy.Unlimited
	}
	return spec
}

// Compile makes the policy ready to match. A policy that this release does not wholly understand gives its
// QPs the status unsupported and the reason agent_outdated, and leaves the host's other policies as they are.
func (p Policy) Compile() *rules.Policy {
	compiled, err := rules.Compile(p.spec(), p.Revision)
	if err != nil || p.foreign != nil || p.Level > rules.CurrentLevel {
		return rules.Unintelligible(p.spec(), p.Revision)
	}
	return compiled
}

// plainPolicy is a Policy without the two methods below.
type plainPolicy Policy

// UnmarshalCBOR notes keys that this release does not know.
func (p *Policy) UnmarshalCBOR(data []byte) error {
	err := strictDecoder.Unmarshal(data, (*plainPolicy)(p))
	if _, unknown := errors.AsType[*cbor.UnknownFieldError](err); unknown {
		p.foreign = slices.Clone(data)
		return decoder.Unmarshal(data, (*plainPolicy)(p))
	}
	return err
}

// MarshalCBOR keeps the keys that this release does not know.
func (p Policy) MarshalCBOR() ([]byte, error) {
	if p.foreign != nil {
		return p.foreign, nil
	}
	return encoder.Marshal(plainPolicy(p))
}
