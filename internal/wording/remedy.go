package wording

import (
	"strconv"
	"strings"

	"qpacer/policy"
)

// The remedies that the server gives. Those for a policy that is wrong in itself are in package policy.
var (
	SetClamp     = &policy.Remedy{Action: policy.RemedyTurnOn, Field: "clamp", Text: "set clamp"}
	SetOverwrite = &policy.Remedy{Action: policy.RemedyTurnOn, Field: "overwrite", Text: "set overwrite"}
	AcceptLess   = &policy.Remedy{Action: policy.RemedyAcceptLess, Text: "set clamp for a rate out of range, or set allow_partial"}
	Replace      = &policy.Remedy{Action: policy.RemedyReplace, Text: "send the whole set with replace=true, or --replace"}
	EndLater     = &policy.Remedy{Action: policy.RemedyEndLater, Text: "give a later time, a ttl, or null"}
	NameGrouping = &policy.Remedy{Action: policy.RemedyNameLabel, Field: "by", Text: "name the one to sum by, such as by=tenant"}
)

// RemedyFor returns the remedy in the sentence that explains a reason, or nil if that sentence has none.
func RemedyFor(reason policy.Reason) *policy.Remedy {
	switch reason {
	case policy.BelowMin, policy.AboveMax:
		return SetClamp
	case policy.OwnLimitUnknown:
		return SetOverwrite
	default:
		return nil
	}
}

// SeeRoute points to a list: "ROUTE lists WHAT". It must end its message, after a colon.
func SeeRoute(route, what string) *policy.Remedy {
	return &policy.Remedy{Action: policy.RemedyLookInList, Route: route, Text: route + " lists " + what}
}

// SeeAll is SeeRoute for a whole collection, such as "hosts".
func SeeAll(collection, what string) *policy.Remedy {
	remedy := SeeRoute("/v1/"+collection, what)
	remedy.Collection = collection
	return remedy
}

// SeeRevisions is SeeRoute for a policy's revisions.
func SeeRevisions(name string) *policy.Remedy {
	remedy := SeeRoute("/v1/policies/"+name+"/revisions", "them")
	remedy.Collection = "revisions"
	remedy.Policy = name
	return remedy
}

// ForCommand returns a message with its remedy, which may be nil, in the terms of the command line.
func ForCommand(message string, remedy *policy.Remedy) string {
	if remedy == nil || remedy.Collection == "" {
		return message
	}
	command := strings.TrimSpace("qpacer get " + remedy.Collection + " " + remedy.Policy)
	return replaceLast(message, remedy.Route, strconv.Quote(command))
}

// ForPage returns a message with its remedy, which may be nil, in the terms of the dashboard.
func ForPage(message string, remedy *policy.Remedy) string {
	if remedy == nil {
		return message
	}
	if remedy.Action == policy.RemedyLookInList { // A page has links to the lists.
		return strings.TrimSuffix(message, ": "+remedy.Text)
	}
	return replaceLast(message, remedy.Text, inForm(remedy))
}

// inForm says how to follow a remedy in the dashboard's forms.
func inForm(remedy *policy.Remedy) string {
	switch remedy.Action {
	case policy.RemedyTurnOn:
		return "tick " + Label(remedy.Field)
	case policy.RemedyNameLabel:
		if remedy.Field == NameGrouping.Field {
			return "name the one to sum by, such as tenant"
		}
		return "name it in " + Label(remedy.Field)
	case policy.RemedyDropBurst:
		return "leave them empty"
	case policy.RemedyShareRate:
		return "apply it to QPs together"
	case policy.RemedyLimitEachQP:
		return "apply it to each QP"
	case policy.RemedyEndLater:
		return "give a later time, a lifetime, or neither"
	case policy.RemedyAcceptLess:
		return "tick Clamp for a rate out of range, or tick Allow partial"
	case policy.RemedyReplace:
		return "tick Replace, and show the plan again"
	default:
		return remedy.Text
	}
}

// replaceLast replaces the last occurrence, as advice comes after whatever a message quotes of the user's.
func replaceLast(message, old, replacement string) string {
	start := strings.LastIndex(message, old)
	if start < 0 {
		return message
	}
	return message[:start] + replacement + message[start+len(old):]
}
