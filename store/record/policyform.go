package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"qpacer/internal/rules"
	"qpacer/policy"
	"qpacer/rdma"
)

// policyFormVersion rises when a key of policyForm changes its meaning. Schema 1 wrote no version, which reads as 0.
const policyFormVersion = 1

// policyForm is a policy as the tables policies and policy_revisions keep it, in JSON. It is apart from
// policy.Spec so that the API can change without changing what stored rows mean.
//
// To add a field, give it omitempty, copy it in EncodePolicy and DecodePolicy, and see that the release
// has a migration, even an empty one: that stops the replicas which would not understand it.
type policyForm struct {
	Form               int                  `json:"form"`
	Name               string               `json:"name"`
	Description        string               `json:"description"`
	Owner              string               `json:"owner"`
	Priority           int32                `json:"priority"`
	DeviceSelector     string               `json:"device_selector"`
	QPSelector         string               `json:"qp_selector"`
	MatchAll           bool                 `json:"match_all"`
	Rate               string               `json:"rate"`
	RateKbps           *rdma.Kbps           `json:"rate_kbps"`
	MaxBurstBytes      uint32               `json:"max_burst_bytes"`
	TypicalPacketBytes uint16               `json:"typical_packet_bytes"`
	Scope              policy.Scope         `json:"scope"`
	Clamp              bool                 `json:"clamp"`
	AllowPartial       bool                 `json:"allow_partial"`
	ExpiresAt          *time.Time           `json:"expires_at"`
	Overwrite          bool                 `json:"overwrite,omitempty"`
	Per                string               `json:"per,omitempty"`
	ShareBy            string               `json:"share_by,omitempty"`
	Shares             map[string]shareForm `json:"shares,omitempty"`
}

// shareForm is a policy.Share as it is stored.
type shareForm struct {
	Weight    *float64 `json:"weight"`
	Guarantee string   `json:"guarantee,omitempty"`
}

// EncodePolicy returns a policy's stored form.
func EncodePolicy(s policy.Spec) []byte {
	shares := make(map[string]shareForm, len(s.Shares))
	for value, share := range s.Shares {
		shares[value] = shareForm(share)
	}
	text, _ := json.Marshal(policyForm{ // a normalised spec cannot fail
		Form: policyFormVersion, Name: s.Name, Description: s.Description, Owner: s.Owner, Priority: s.Priority,
		DeviceSelector: s.DeviceSelector, QPSelector: s.QPSelector, MatchAll: s.MatchAll, Rate: s.Rate, RateKbps: s.RateKbps,
		MaxBurstBytes: s.MaxBurstBytes, TypicalPacketBytes: s.TypicalPacketBytes, Scope: s.Scope,
		Clamp: s.Clamp, AllowPartial: s.AllowPartial, ExpiresAt: s.ExpiresAt, Overwrite: s.Overwrite,
		Per: s.Per, ShareBy: s.ShareBy, Shares: shares,
	})
	return text
}

// DecodePolicy reads a stored policy, whole or not at all. With an error it returns a stand-in that has
// only the name and the owner. That has no rate, so no write can take it for a policy.
func DecodePolicy(name string, stored []byte, revision int64) (*rules.Policy, error) {
	var f policyForm
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&f)

	var p *rules.Policy
	switch {
	case f.Form > policyFormVersion:
		err = fmt.Errorf("it has form %d, and this release knows up to %d", f.Form, policyFormVersion)
	case err == nil:
		p, err = rules.Compile(f.spec(name), revision)
	}
	if err != nil {
		standIn := policy.Spec{Name: name, Owner: f.Owner, Scope: policy.ScopeQP, RateKbps: new(rdma.Kbps)}
		return rules.Unintelligible(standIn, revision), err
	}
	return p, nil
}

func (f *policyForm) spec(name string) policy.Spec {
	shares := make(map[string]policy.Share, len(f.Shares))
	for value, share := range f.Shares {
		shares[value] = policy.Share(share)
	}
	return policy.Spec{
		Name: name, Description: f.Description, Owner: f.Owner, Priority: f.Priority,
		DeviceSelector: f.DeviceSelector, QPSelector: f.QPSelector, MatchAll: f.MatchAll, Rate: f.Rate, RateKbps: f.RateKbps,
		MaxBurstBytes: f.MaxBurstBytes, TypicalPacketBytes: f.TypicalPacketBytes, Scope: f.Scope,
		Clamp: f.Clamp, AllowPartial: f.AllowPartial, ExpiresAt: f.ExpiresAt, Overwrite: f.Overwrite,
		Per: f.Per, ShareBy: f.ShareBy, Shares: shares,
	}
}
