package web

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"qpacer/client"
	"qpacer/policy"
	"qpacer/rdma"
	"qpacer/wire"
)

// capLifetime keeps a cap that was set in a hurry from staying for good.
const capLifetime = "2h"

// partialCap warns that a cap covers only one of a row's two parts, as no one policy can select both.
type partialCap struct {
	Label string
	// This is the part that the form caps. OtherLink proposes a cap for the Other part.
	This, Other rowPart
	OtherLink   string
}

// proposeCap plans a cap for one row of the fleet's usage, or opens the cap that the row has already.
func proposeCap(v *visit) error {
	by := v.query("by")
	value := v.query("value")
	parts, err := v.rowParts(by, value)
	if err != nil {
		return err
	}
	policies, err := v.allPolicies()
	if err != nil {
		return err
	}

	isCapped := func(part rowPart) bool {
		_, present := capName(v.user.Tenant, value, part.Filter, policies)
		return present != nil
	}
	var view formView
	if len(parts) == 2 {
		// Unless the link asks for one, Cap leads to the part that has no cap yet.
		inherited, err := strconv.ParseBool(v.query("inherited"))
		if err != nil {
			inherited = isCapped(parts[0]) && !isCapped(parts[1])
		}
		if inherited {
			slices.Reverse(parts)
		}
		view.Partial = &partialCap{
			Label:     by + "=" + value,
			This:      parts[0],
			Other:     parts[1],
			OtherLink: v.linkWith("inherited", strconv.FormatBool(!inherited)),
		}
	}

	part := parts[0]
	name, present := capName(v.user.Tenant, value, part.Filter, policies)
	if present != nil {
		view.Form = editForm(*present)
		view.Notice = fmt.Sprintf("%s is capped already. Change its rate here.", value)
		return render(v, formPage, http.StatusOK, view)
	}

	view.Form = formOf(policy.Spec{Name: name, QPSelector: part.QPSelector, DeviceSelector: part.DeviceSelector, Rate: halfOf(part.Usage)})
	view.Form.Set("ttl", capLifetime)
	if view.Form.Get("rate") == "" {
		view.Notice = "No traffic of these QPs has been measured, so choose a rate yourself."
		return render(v, formPage, http.StatusOK, view)
	}
	return v.answerForm(view)
}

// capName returns the name for a cap on some QPs, and the policy if they have one under that name. It
// passes over names that other policies have.
func capName(tenant, value string, qps client.Filter, policies []wire.Policy) (string, *wire.Policy) {
	byName := map[string]*wire.Policy{}
	for i := range policies {
		byName[policies[i].Name] = &policies[i]
	}

	// The cut leaves room for a number within the longest name, and a name cannot end in punctuation.
	base := fmt.Sprintf("%.57s", policy.Qualify(tenant, "cap-"+value))
	base = strings.TrimRight(base, "-_.")
	name := base
	for n := 2; ; n++ {
		present := byName[name]
		if present == nil || isCapOn(present.Spec, qps) {
			return name, present
		}
		name = fmt.Sprintf("%s-%d", base, n)
	}
}

// isCapOn reports whether a policy limits each QP by just the filter's selectors.
func isCapOn(spec policy.Spec, qps client.Filter) bool {
	sameSelectors := spec.QPSelector == qps.QPSelector && spec.DeviceSelector == qps.DeviceSelector
	return spec.Scope == policy.ScopeQP && sameSelectors
}

// halfOf is about half of what the measured QPs send on average, or "" if that is nothing.
func halfOf(usage wire.Usage) string {
	if usage.TxKbps == nil {
		return ""
	}
	half := *usage.TxKbps / rdma.Kbps(2*usage.MeasuredQPs)
	if half == 0 {
		return ""
	}

	// Round down to one significant digit.
	unit := rdma.Kbps(1)
	for half/unit >= 10 {
		unit *= 10
	}
	return (half / unit * unit).String()
}
