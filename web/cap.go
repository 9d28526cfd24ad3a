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
	var caps []rowCap
	for _, part := range parts {
		found, err := v.findCap(value, part.Filter)
		if err != nil {
			return err
		}
		caps = append(caps, found)
	}

	var view formView
	if len(parts) == 2 {
		// Unless the link asks for one, Cap leads to the part that has no cap yet.
		inherited, err := strconv.ParseBool(v.query("inherited"))
		if err != nil {
			inherited = caps[0].present != nil && caps[1].present == nil
		}
		if inherited {
			slices.Reverse(parts)
			slices.Reverse(caps)
		}
		view.Partial = &partialCap{
			Label:     by + "=" + value,
			This:      parts[0],
			Other:     parts[1],
			OtherLink: v.linkWith("inherited", strconv.FormatBool(!inherited)),
		}
	}

	part := parts[0]
	if present := caps[0].present; present != nil {
		view.Form = editForm(*present)
		view.Notice = fmt.Sprintf("%s is capped already. Change its rate here.", value)
		return render(v, formPage, http.StatusOK, view)
	}

	view.Form = formOf(policy.Spec{Name: caps[0].name, QPSelector: part.QPSelector, DeviceSelector: part.DeviceSelector, Rate: halfOf(part.Usage)})
	view.Form.Set("ttl", capLifetime)
	if view.Form.Get("rate") == "" {
		view.Notice = "No traffic of these QPs has been measured, so choose a rate yourself."
		return render(v, formPage, http.StatusOK, view)
	}
	return v.answerForm(view)
}

// rowCap is the name for a cap on some QPs. present is nil unless they have that cap already.
type rowCap struct {
	name    string
	present *wire.Policy
}

// findCap names the cap for some QPs of a row. It passes over names that other policies have.
func (v *visit) findCap(value string, qps client.Filter) (rowCap, error) {
	// The cut leaves room for a number within the longest name, and a name cannot end in punctuation.
	base := fmt.Sprintf("%.57s", policy.Qualify(v.user.Tenant, "cap-"+value))
	base = strings.TrimRight(base, "-_.")
	name := base
	for n := 2; ; n++ {
		present, err := v.findPolicy(name)
		// No policy has a name that is refused. The form says what is wrong with it.
		if client.Is(err, wire.InvalidRequest) {
			return rowCap{name: name}, nil
		}
		if err != nil {
			return rowCap{}, err
		}
		if present == nil || isCapOn(present.Spec, qps) {
			return rowCap{name, present}, nil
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
