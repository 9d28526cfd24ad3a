package wording

import (
	"cmp"

	"qpacer/policy"
)

// ScopeWords are the phrases for one scope.
type ScopeWords struct {
	Scope policy.Scope
	// Choice is what the form offers.
	Choice string
	// onPage follows a rate on the dashboard, and inEvent follows a rate in an event.
	onPage, inEvent string
}

// Scopes lists the scopes, from the narrowest to the widest.
var Scopes = []ScopeWords{
	{Scope: policy.ScopeQP, Choice: "Each QP", onPage: "per QP"},
	{Scope: policy.ScopeDevice, Choice: "Each device's QPs together", onPage: "per device", inEvent: " a device"},
	{Scope: policy.ScopeFleet, Choice: "All its QPs together", onPage: "fleet-wide", inEvent: " in all"},
}

func wordsFor(scope policy.Scope) ScopeWords {
	for _, words := range Scopes {
		if words.Scope == scope {
			return words
		}
	}
	return ScopeWords{}
}

// Scope names a scope alone: "per device".
func Scope(scope policy.Scope) string { return wordsFor(scope).onPage }

// Sharing names a policy's scope with its pools and shares: "per device and rack, shared by tenant".
func Sharing(scope policy.Scope, per, shareBy string) string {
	var text string
	switch {
	case per == "":
		text = Scope(scope)
	case scope == policy.ScopeFleet:
		text = "per " + per
	default:
		text = Scope(policy.ScopeDevice) + " and " + per
	}
	if shareBy != "" {
		text += ", shared by " + shareBy
	}
	return text
}

// SharingCell is Sharing without spaces, for a column that scripts may cut: "device,per=rack,by=tenant".
func SharingCell(spec *policy.Spec) string {
	text := string(spec.Scope)
	if spec.Per != "" {
		text += ",per=" + spec.Per
	}
	if spec.ShareBy != "" {
		text += ",by=" + spec.ShareBy
	}
	return text
}

// Limit says what a policy holds its QPs to, for a plan: "a share of 5Gbps on each device".
func Limit(spec *policy.Spec) string {
	var text string
	switch {
	case spec.Scope == policy.ScopeDevice:
		text = "a share of " + spec.Rate + " on each device"
	case spec.Scope == policy.ScopeFleet && spec.Per == "":
		text = "a share of " + spec.Rate + " across the fleet"
	case spec.Scope == policy.ScopeFleet:
		text = "a share of " + spec.Rate
	default:
		text = spec.Rate + " each"
	}
	if spec.Per != "" {
		text += " for each " + spec.Per
	}
	return text
}

// Summary says what a policy limits and to what, for an event: "5Gbps a device for tenant=train on rack=r1".
func Summary(spec policy.Spec) string {
	if spec.Rate == "" {
		return "unreadable"
	}

	text := spec.Rate
	// Each pool of a fleet budget has the whole rate, so the rate is then not one "in all".
	hasFleetPools := spec.Scope == policy.ScopeFleet && spec.Per != ""
	if !hasFleetPools {
		text += wordsFor(spec.Scope).inEvent
	}
	if spec.Per != "" {
		text += " per " + spec.Per
	}

	text += " for " + cmp.Or(spec.QPSelector, "every QP")
	if tenant := policy.TenantOf(spec.Name); tenant != "" {
		text += " of " + tenant
	}
	if spec.DeviceSelector != "" {
		text += " on " + spec.DeviceSelector
	}
	return text
}
