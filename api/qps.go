package api

import (
	"fmt"
	"strconv"
	"strings"

	"qpacer/control/query"
	"qpacer/internal/plumbing/httpx"
	"qpacer/internal/wording"
	"qpacer/rdma"
	"qpacer/wire"
)

// listQPs pages through the fleet's QPs.
//
//	@Summary		List the fleet's QPs
//	@Description	By host, device and number, each with its limit and its measured rates.
//	@Tags			qps
//	@Security		BearerAuth
//	@Param			policy			query		string	false	"Only those that this policy wins, as its status counts them"	example(infer-cap)
//	@Param			status			query		string	false	"Only those with this status: the policy's if one is named, else their own"	Enums(enforced, exempt, pending, unsupported, rejected, unmanaged, overridden)
//	@Param			device_selector	query		string	false	"Only those on such devices"
//	@Param			qp_selector		query		string	false	"Only such QPs"
//	@Param			label			query		string	false	"Only the QPs that usage sums under this KEY=VALUE: by their own label or, failing that, that of their device"
//	@Param			limit			query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor			query		string	false	"The previous page's next"
//	@Success		200				{object}	wire.List[wire.QP]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/qps [get]
func (s *server) listQPs(c *call) error {
	filter := c.qpFilter()
	filter.Devices = c.deviceSelector()
	return s.pageQPs(c, filter)
}

// listDeviceQPs pages through one device's QPs.
//
//	@Summary		List a device's QPs
//	@Description	By number, each with its limit and its measured rates.
//	@Tags			qps
//	@Security		BearerAuth
//	@Param			host		path		string	true	"The host"		example(gpu-1)
//	@Param			device		path		string	true	"The device"	example(bnxt_re0)
//	@Param			policy		query		string	false	"Only those that this policy wins, as its status counts them"
//	@Param			status		query		string	false	"Only those with this status: the policy's if one is named, else their own"	Enums(enforced, exempt, pending, unsupported, rejected, unmanaged, overridden)
//	@Param			qp_selector	query		string	false	"Only such QPs"
//	@Param			label			query		string	false	"Only the QPs that usage sums under this KEY=VALUE: by their own label or, failing that, that of their device"
//	@Param			limit		query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor		query		string	false	"The previous page's next"
//	@Success		200			{object}	wire.List[wire.QP]
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/devices/{device}/qps [get]
func (s *server) listDeviceQPs(c *call) error {
	filter := c.qpFilter()
	filter.Only = new(c.device())
	return s.pageQPs(c, filter)
}

// pageQPs answers with a page of the QPs that pass a filter.
func (s *server) pageQPs(c *call, filter query.Filter) error {
	page := c.Page("qps")
	after := c.qpAfter(page)
	if err := c.Err(); err != nil {
		return err
	}

	// A device that does not exist is a 404, but a tenant is not told which devices exist.
	if filter.Only != nil && filter.Tenant == "" {
		if _, err := query.FindDevice(c.snapshot, *filter.Only); err != nil {
			return err
		}
	}

	qps, err := s.queries.QPs(c.ctx, c.snapshot, filter, after, page.Limit+1)
	if err != nil {
		return err
	}
	list := httpx.Paged(page, qps, qpCursor)
	if len(qps) == 0 {
		list.Note = c.whyNoQP(filter)
	}
	return ok(c, list, nil)
}

// qpCursor is the key by which QPs are paged.
func qpCursor(qp wire.QP) string { return fmt.Sprintf("%s/%s#%d", qp.Host, qp.Device, qp.QPN) }

// qpAfter reads a cursor that qpCursor made.
func (c *call) qpAfter(page httpx.Page) query.QPKey {
	device, number, _ := strings.Cut(page.After, "#")
	qpn, err := strconv.ParseUint(number, 10, 32)
	if page.After != "" && err != nil {
		c.BadCursor()
	}
	return query.QPKey{DeviceKey: c.deviceAfter(device), QPN: uint32(qpn)}
}

// getQP shows one QP.
//
//	@Summary		Get a QP
//	@Description	In its shaper, policy and requested_kbps are what should hold; applied_policy, applied_kbps and allocated are what does.
//	@Tags			qps
//	@Security		BearerAuth
//	@Param			host	path		string	true	"The host"			example(gpu-1)
//	@Param			device	path		string	true	"The device"		example(bnxt_re0)
//	@Param			qpn		path		int		true	"The QP's number"	example(14)
//	@Success		200		{object}	wire.QP
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/devices/{device}/qps/{qpn} [get]
func (s *server) getQP(c *call) error {
	key := c.qp()
	if err := c.Err(); err != nil {
		return err
	}
	qp, err := s.queries.QP(c.ctx, c.snapshot, c.caller.Tenant, key)
	return ok(c, qp, err)
}

// explain says why a QP has its limit.
//
//	@Summary		Explain a QP
//	@Description	Each matching policy and why it won or lost, and what holds the QP back: its own shaper, its peer's, a full link, a state in which
//	@Description	it or its peer cannot send, or nothing. It is unknown where the data does not tell.
//	@Tags			qps
//	@Security		BearerAuth
//	@Param			host	path		string	true	"The host"			example(gpu-1)
//	@Param			device	path		string	true	"The device"		example(bnxt_re0)
//	@Param			qpn		path		int		true	"The QP's number"	example(14)
//	@Success		200		{object}	wire.Explanation
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/devices/{device}/qps/{qpn}/explain [get]
func (s *server) explain(c *call) error {
	key := c.qp()
	if err := c.Err(); err != nil {
		return err
	}
	explanation, err := s.queries.Explain(c.ctx, c.snapshot, c.caller.Tenant, key)
	return ok(c, explanation, err)
}

// usage sums traffic by a label.
//
//	@Summary		Sum traffic by a label
//	@Description	QPs, measured rates and limits for each value of a label, busiest first. The label is the QP's or, failing that,
//	@Description	its device's or host's. It may also be type, host, device, driver or model.
//	@Tags			qps
//	@Security		BearerAuth
//	@Param			by				query		string	true	"The label"	example(tenant)
//	@Param			policy			query		string	false	"Only QPs that this policy wins, as its status counts them"
//	@Param			status			query		string	false	"Only QPs with this status: the policy's if one is named, else their own"	Enums(enforced, exempt, pending, unsupported, rejected, unmanaged, overridden)
//	@Param			device_selector	query		string	false	"Only QPs on such devices"
//	@Param			qp_selector		query		string	false	"Only such QPs"
//	@Param			label			query		string	false	"Only the QPs that usage sums under this KEY=VALUE: by their own label or, failing that, that of their device"
//	@Param			limit			query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor			query		string	false	"The previous page's next"
//	@Success		200				{object}	wire.List[wire.Usage]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/usage [get]
func (s *server) usage(c *call) error {
	by := c.String("by")
	filter := c.qpFilter()
	page := c.Page("usage")
	filter.Devices = c.deviceSelector()
	if rdma.CheckLabelKey(by) != nil {
		c.Refuse("by", "%.80q is not a label's key: %w", by, wording.NameGrouping)
	}
	position := c.positionAfter(page)
	if err := c.Err(); err != nil {
		return err
	}

	sums, err := s.queries.Usage(c.ctx, c.snapshot, filter, by)
	if err != nil {
		return err
	}

	list := pageAt(page, sums, position)
	noQPHasLabel := len(sums) == 1 && sums[0].Value == ""
	if len(sums) == 0 {
		list.Note = c.whyNoQP(filter)
	} else if noQPHasLabel {
		list.Note = c.misses().OfLabel(by)
	}
	return ok(c, list, nil)
}
