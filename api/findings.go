package api

import (
	"slices"
	"strings"

	"qpacer/control/query"
	"qpacer/rdma"
	"qpacer/wire"
)

// listFindings shows what is wrong.
//
//	@Summary		List what is wrong
//	@Description	Critical findings first. Each goes when its cause does; device_reset goes after an hour, and capabilities_changed after a day.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			host	query		string	false	"Only this host's, or with HOST/DEVICE that device's and those of the whole host"
//	@Param			code	query		string	false	"Only this kind"	Enums(over_limit, counters_stuck, counter_saturated, slots_low, host_disconnected, duplicate_host, agent_outdated, foreign_policies, unreadable_record, database_unwritable, report_too_large, unlimited_traffic, device_missing, device_failing, process_stalled, device_reset, residual_limit, capabilities_changed, budget_underused)
//	@Param			severity	query	string	false	"Only those this severe"	Enums(critical, warning)
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.Finding]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/findings [get]
func (s *server) listFindings(c *call) error {
	place := c.placeFilter()
	code := wire.FindingCode(strings.ToLower(c.String("code")))
	page := c.Page("findings")
	if code != "" && !slices.Contains(wire.FindingCodes, code) {
		c.Refuse("code", "%.40q is not a finding: use one of %s", code, rdma.Join(wire.FindingCodes))
	}
	severity := wire.Severity(strings.ToLower(c.String("severity")))
	if severity != "" && !slices.Contains(wire.Severities, severity) {
		c.Refuse("severity", "%.40q is not a severity: use one of %s", severity, rdma.Join(wire.Severities))
	}
	if err := c.Err(); err != nil {
		return err
	}

	findings, err := s.findingsOn(c, place.Host)
	if err != nil {
		return err
	}
	findings = slices.DeleteFunc(findings, func(f wire.Finding) bool {
		// A finding with no device is the whole host's, and so concerns each of its devices.
		otherDevice := place.Name != "" && f.Device != "" && f.Device != place.Name
		otherCode := code != "" && f.Code != code
		otherSeverity := severity != "" && f.Severity != severity
		return otherDevice || otherCode || otherSeverity
	})

	list := pageOf(page, findings, query.FindingKey)
	list.Total = len(findings)
	list.Note = c.misses().OfPlace(place)
	return ok(c, list, nil)
}

// findingsOn returns one host's findings, or for "" all.
func (s *server) findingsOn(c *call, host string) ([]wire.Finding, error) {
	if host == "" {
		return s.queries.Findings(c.ctx, c.snapshot)
	}
	return s.queries.FindingsOn(c.ctx, c.snapshot, map[string]bool{host: true})
}
