package web

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"qpacer/policy"
	"qpacer/wire"
)

// specFields are the form's fields that hold a policy's content, under the API's names.
var specFields = []string{
	"name", "rate", "scope", "per", "share_by", "shares", "qp_selector", "device_selector", "match_all", "clamp", "allow_partial", "overwrite",
	"priority", "max_burst_bytes", "typical_packet_bytes", "expires_at", "owner", "description",
}

var checkboxes = []string{"match_all", "clamp", "allow_partial", "overwrite"}

// policyForm is a policy as typed, so that a mistake can be shown back unchanged. Besides specFields it has
// ttl, and for an edit the revision that it started from.
type policyForm struct{ url.Values }

// formOf leaves a field empty where it has its default.
func formOf(spec policy.Spec) policyForm {
	f := policyForm{url.Values{}}
	for name, text := range map[string]string{
		"name": spec.Name, "rate": spec.Rate, "scope": string(spec.Scope), "qp_selector": spec.QPSelector,
		"device_selector": spec.DeviceSelector, "owner": spec.Owner, "description": spec.Description,
		"per": spec.Per, "share_by": spec.ShareBy, "shares": policy.SpellShares(spec.Shares),
	} {
		f.Set(name, text)
	}
	for name, on := range map[string]bool{"match_all": spec.MatchAll, "clamp": spec.Clamp, "allow_partial": spec.AllowPartial, "overwrite": spec.Overwrite} {
		if on {
			f.Set(name, "true")
		}
	}
	for name, n := range map[string]int64{
		"priority": int64(spec.Priority), "max_burst_bytes": int64(spec.MaxBurstBytes), "typical_packet_bytes": int64(spec.TypicalPacketBytes),
	} {
		if n != 0 {
			f.Set(name, strconv.FormatInt(n, 10))
		}
	}
	if spec.ExpiresAt != nil {
		f.Set("expires_at", spec.ExpiresAt.Format(time.RFC3339Nano))
	}
	return f
}

// editForm holds a stored policy, to be changed only if it is still at this revision.
func editForm(p wire.Policy) policyForm {
	f := formOf(p.Spec)
	f.Set("revision", strconv.FormatInt(p.Revision, 10))
	return f
}

func (f policyForm) text(name string) string { return strings.TrimSpace(f.Get(name)) }

// parse checks only what it must to build a request. The API judges the rest.
func (f policyForm) parse() (p wire.Policy, revision int64, err error) {
	text := f.text
	refuse := func(name, format string, args ...any) {
		if err == nil {
			err = wire.InvalidRequest.Fieldf(name, format, args...)
		}
	}
	number := func(name string, least, most int64) int64 {
		n, bad := strconv.ParseInt(cmp.Or(text(name), "0"), 10, 64)
		if bad != nil || n < least || n > most {
			refuse(name, "use a whole number from %d to %d", least, most)
		}
		return n
	}
	if bad := policy.CheckName(text("name")); bad != nil {
		refuse("name", "%v", bad)
	}
	p = wire.Policy{TTL: text("ttl"), Spec: policy.Spec{
		Name: text("name"), Rate: text("rate"), Scope: policy.Scope(text("scope")), Owner: f.Get("owner"),
		QPSelector: text("qp_selector"), DeviceSelector: text("device_selector"), Per: text("per"), ShareBy: text("share_by"),
		MatchAll: f.Has("match_all"), Clamp: f.Has("clamp"), AllowPartial: f.Has("allow_partial"), Overwrite: f.Has("overwrite"),
		// Browsers send every line end as CRLF.
		Description:        strings.ReplaceAll(f.Get("description"), "\r\n", "\n"),
		Priority:           int32(number("priority", math.MinInt32, math.MaxInt32)),
		MaxBurstBytes:      uint32(number("max_burst_bytes", 0, math.MaxUint32)),
		TypicalPacketBytes: uint16(number("typical_packet_bytes", 0, math.MaxUint16)),
	}}
	shares, bad := policy.ParseShares(text("shares"))
	p.Shares = shares
	if bad != nil {
		refuse("shares", "%v", bad)
	}
	if text("expires_at") != "" {
		expiry, bad := policy.ParseTime(text("expires_at"))
		if bad != nil {
			refuse("expires_at", "%v", bad)
		}
		p.ExpiresAt = &expiry
	}
	revision = number("revision", 0, math.MaxInt64)
	return p, revision, err
}

// difference is a field that a change alters.
type difference struct{ Field, From, To string }

func differences(before, after policy.Spec) (list []difference) {
	from := formOf(before)
	to := formOf(after)
	for _, field := range specFields {
		if from.Get(field) != to.Get(field) {
			list = append(list, difference{label(field), from.shown(field), to.shown(field)})
		}
	}
	return list
}

// shown spells a field's value for reading.
func (f policyForm) shown(name string) string {
	switch value := f.Get(name); {
	case name == "scope":
		return per(policy.Scope(value))
	case name == "expires_at":
		// To the second, as the rest is noise.
		if expiry, err := time.Parse(time.RFC3339, value); err == nil {
			return expiry.Format(time.RFC3339)
		}
		return "never"
	case slices.Contains(checkboxes, name) && value == "":
		return "off"
	case slices.Contains(checkboxes, name):
		return "on"
	case name == "priority":
		return cmp.Or(value, "0")
	default:
		return cmp.Or(value, "none")
	}
}
