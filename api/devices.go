package api

import (
	"encoding/json"
	"fmt"
	"net/http"

	"qpacer/control/query"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/plumbing/httpx"
	"qpacer/rdma"
	"qpacer/wire"
)

// foundDevice checks the request, and finds the device that its path names.
func (c *call) foundDevice() (query.Located, error) {
	key := c.device()
	if err := c.Err(); err != nil {
		return query.Located{}, err
	}
	return query.FindDevice(c.snapshot, key)
}

// listDevices pages through the devices.
//
//	@Summary		List devices
//	@Description	By host and name, with their capabilities. What is unknown is null.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			device_selector	query		string	false	"Only such devices"	example(driver=bnxt_re)
//	@Param			limit			query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor			query		string	false	"The previous page's next"
//	@Success		200				{object}	wire.List[wire.Device]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/devices [get]
func (s *server) listDevices(c *call) error {
	selector := c.deviceSelector()
	page := c.Page("devices")
	after := c.deviceAfter(page.After)
	if err := c.Err(); err != nil {
		return err
	}

	onPage := query.Devices(c.snapshot, selector, after, page.Limit+1)
	devices, err := s.queries.ShowDevices(c.ctx, onPage)
	if err != nil {
		return err
	}
	if err := s.queries.MarkFindings(c.ctx, c.snapshot, devices); err != nil {
		return err
	}

	list := httpx.Paged(page, devices, func(d wire.Device) string { return d.Host + "/" + d.Name })
	if len(devices) == 0 {
		list.Note = c.whyNoDevice()
	}
	return ok(c, list, nil)
}

// getDevice shows one device.
//
//	@Summary		Get a device
//	@Description	With its capabilities. What is unknown is null, rate_limit included.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			host	path		string	true	"The host"		example(gpu-1)
//	@Param			device	path		string	true	"The device"	example(bnxt_re0)
//	@Success		200		{object}	wire.Device
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/devices/{device} [get]
func (s *server) getDevice(c *call) error {
	d, err := c.foundDevice()
	if err != nil {
		return err
	}
	devices, err := s.queries.ShowDevices(c.ctx, []query.Located{d})
	return ok(c, devices[0], err)
}

// declareDevice describes a device by hand.
//
//	@Summary		Declare a device
//	@Description	Creates or replaces a device that has no agent, and creates its host. The plan says which of the present policies
//	@Description	it could enforce, so a dry run answers that for a card that you are thinking of buying.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			host		path		string		true	"The host"		example(lab-1)
//	@Param			device		path		string		true	"The device"	example(bnxt_re1)
//	@Param			description	body		wire.Device	true	"The device"
//	@Param			dry_run		query		bool		false	"Store nothing, and answer 200 with the plan"
//	@x-example		{"driver": "bnxt_re", "model": "bnxt-p7", "labels": {"rack": "r9"}, "capabilities": {"max_qp_wr": 4351, "rate_limit": {"supported": true, "min_kbps": 8000, "max_kbps": 100000000, "qp_types": ["RC"], "burst": false}}}
//	@Success		200,201		{object}	wire.Device
//	@Failure		400,401,403,409,413,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/devices/{device} [put]
func (s *server) declareDevice(c *call) error {
	key := c.device()
	w := c.write()
	request, err := decode[wire.Device](c)
	if err != nil {
		return err
	}

	otherName := request.Name != "" && request.Name != key.Name
	otherHost := request.Host != "" && request.Host != key.Host
	if otherName || otherHost {
		return wire.InvalidRequest.Wrap(field.Pairf("name", "host", "the body names another device than the path: leave them out of the body"))
	}
	request.Name = key.Name

	device, created, err := s.intent.Declare(c.ctx, w, key.Host, request.Device)
	if err != nil {
		return err
	}
	if created && !w.DryRun {
		return httpx.JSON(c.w, http.StatusCreated, device)
	}
	return ok(c, device, nil)
}

// patchDevice changes a device's labels or capabilities.
//
//	@Summary		Change a device's labels or capabilities
//	@Description	Sets labels, and with null removes them. They outlast and override the device's own, and stand over its host's.
//	@Description	For a declared or imported device it also merges capabilities: those left out stay, and null makes one unknown.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			host	path		string				true	"The host"		example(gpu-1)
//	@Param			device	path		string				true	"The device"	example(bnxt_re0)
//	@Param			change	body		wire.DeviceChange	true	"What to change"
//	@Param			dry_run	query		bool				false	"Store nothing, and answer with the plan"
//	@x-example		{"labels": {"rail": "0"}}
//	@Success		200		{object}	wire.Device
//	@Failure		400,401,403,404,409,413,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/devices/{device} [patch]
func (s *server) patchDevice(c *call) error {
	key := c.device()
	w := c.write()
	change, err := decode[wire.DeviceChange](c)
	if err != nil {
		return err
	}

	switch {
	case change.Capabilities == nil && change.Labels == nil:
		return wire.InvalidRequest.Wrap(field.Pairf("labels", "capabilities", `give at least one, such as {"labels": {"rack": "r1"}}`))
	case change.Capabilities == nil:
		device, err := s.intent.LabelDevice(c.ctx, w, key, change.Labels)
		return ok(c, device, err)
	case string(change.Capabilities) == "null":
		return wire.InvalidRequest.Fieldf("capabilities", "give an object of those to change, in which null makes one unknown")
	}

	device, err := s.intent.Amend(c.ctx, w, key, change.Labels, func(capabilities *rdma.Capabilities) error {
		return mergeCapabilities(capabilities, change.Capabilities)
	})
	return ok(c, device, err)
}

// mergeCapabilities applies a merge patch. It reads the patch as part of a device, so that a mistake is
// named by its whole path in the request's body.
func mergeCapabilities(capabilities *rdma.Capabilities, patch json.RawMessage) error {
	device := rdma.Device{Capabilities: *capabilities}
	body := fmt.Appendf(nil, `{"capabilities": %s}`, patch)
	err := httpx.Merge(body, &device)
	*capabilities = device.Capabilities
	return err
}

// deleteDevice forgets a device.
//
//	@Summary		Delete a device
//	@Description	It must not be connected. Its host stays. The example deletes the device that the PUT example declares.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			host	path	string	true	"The host"		example(lab-1)
//	@Param			device	path	string	true	"The device"	example(bnxt_re1)
//	@Success		204
//	@Failure		400,401,403,404,409,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/devices/{device} [delete]
func (s *server) deleteDevice(c *call) error {
	key := c.device()
	if err := c.Err(); err != nil {
		return err
	}
	err := s.intent.DeleteDevice(c.ctx, c.realWrite(), key)
	return noContent(c, err)
}

// getCounters shows a device's counters.
//
//	@Summary		Get a device's counters
//	@Description	Under the driver's own names, as totals that wraps and resets do not set back; a gauge such as active_qps is its last reading. A counter that the device lacks is
//	@Description	absent. port_xmit_data and port_rcv_data count units of 4 bytes; xmit_bytes and rcv_bytes give them in bytes.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			host	path		string	true	"The host"		example(gpu-1)
//	@Param			device	path		string	true	"The device"	example(bnxt_re0)
//	@Success		200		{object}	rdma.Counters
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/devices/{device}/counters [get]
func (s *server) getCounters(c *call) error {
	d, err := c.foundDevice()
	if err != nil {
		return err
	}
	counters, err := s.queries.Counters(c.ctx, d.DeviceKey)
	return ok(c, counters, err)
}
