package core_test

import (
	"fmt"
	"strings"

	"qpacer/agent/core"
	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/rdma"
)

// This file words the output of scenarios.

func limitText(rate rdma.Kbps) string {
	if rate == 0 {
		return "no limit"
	}
	return rate.String()
}

func describe(order *core.Order) string {
	text := describeLimit(order)
	switch {
	case order.Sharing.Shaper != 0:
		text += fmt.Sprintf(", in bucket %d at %s", order.Sharing.Shaper, order.Sharing.Rate())
	case order.Shares:
		text += ", in no bucket"
	}
	if order.SharingLife != 0 {
		text += " for " + order.SharingLife.String()
	}
	return text
}

func describeLimit(order *core.Order) string {
	if order.Way == core.OnlySharing {
		return "what it has"
	}
	text := limitText(order.Limit.Rate()) + [...]string{core.Directly: "", core.ThroughZero: " through zero", core.IfShaped: " if it is shaped"}[order.Way]
	if order.Mechanism == policy.Software {
		text += " in software"
	}
	if order.Life != 0 {
		text += " for " + order.Life.String()
	}
	return text
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return ": " + err.Error()
}

// show prints what a report would say, beside what the device has.
func (s *scenario) show() {
	report, table, err := s.report()
	s.must(err)
	for _, run := range table.Runs(func(*stream.QPGroup) bool { return true }) {
		for qpn := run.First; qpn < run.First+run.Count; qpn++ {
			shaper := run.Group.Shaper
			has := "nothing"
			if q := s.device.qps[qpn]; q != nil {
				has = limitText(s.device.heldTo(q))
			}
			words := fmt.Sprintf("QP %d %s: %s %s %s, %s", qpn, run.Group.Labels, shaper.Policy, shaper.Status, shaper.Reason, limitText(shaper.AppliedKbps))
			if shaper.AppliedPolicy != "" && shaper.AppliedPolicy != shaper.Policy {
				words += " from " + shaper.AppliedPolicy
			}
			if shaper.SharedBy != 0 {
				words += fmt.Sprintf(", with %s shared by %d", shaper.SharedKbps, shaper.SharedBy)
			}
			s.say("%s; the device has %s", strings.NewReplacer(" :", ":", " ,", ",").Replace(strings.Join(strings.Fields(words), " ")), has)
		}
	}
	for _, use := range report.Bid.Uses {
		line := fmt.Sprintf("budget %s: its limits may add up to %s", use.Pool.Budget, use.Held)
		if use.Lifted > 0 {
			line += fmt.Sprintf(", and lifted ones to %s", use.Lifted)
		}
		if use.Unmeasured > 0 {
			line += fmt.Sprintf("; %d of its QPs are not measured", use.Unmeasured)
		}
		s.say("%s", line)
	}
	if report.Digest == "" {
		s.say("the host acknowledges nothing")
	}
}
