package api

import (
	"qpacer/control/fleet"
	"qpacer/control/query"
	"qpacer/internal/inventory"
	"qpacer/internal/plumbing/httpx"
	"qpacer/wire"
)

// getFleet counts the fleet.
//
//	@Summary		Count the fleet
//	@Description	How many hosts, devices and QPs there are, with or without an agent. A tenant is told of its own QPs, and of what has them.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Success		200	{object}	wire.Fleet
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/fleet [get]
func (s *server) getFleet(c *call) error {
	if err := c.Err(); err != nil {
		return err
	}
	if c.caller.Tenant != "" {
		return ok(c, c.snapshot.SizeOf(c.caller.Tenant), nil)
	}
	return ok(c, c.snapshot.Size(), nil)
}

// listHosts pages through the hosts.
//
//	@Summary		List hosts
//	@Description	By name. A host is connected while its agent holds a stream, and for at most 15 seconds of silence.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			limit	query		int		false	"Page size, at most 1000"	default(100)
//	@Param			cursor	query		string	false	"The previous page's next"
//	@Success		200		{object}	wire.List[wire.Host]
//	@Failure		400,401,403,429,503	{object}	wire.Problem
//	@Router			/v1/hosts [get]
func (s *server) listHosts(c *call) error {
	page := c.Page("hosts")
	if err := c.Err(); err != nil {
		return err
	}

	onPage := window(page, c.snapshot.Hosts, func(h *fleet.Host) string { return h.Name })
	hosts, err := s.queries.ShowHosts(c.ctx, onPage)
	list := httpx.Paged(page, hosts, func(h wire.Host) string { return h.Name })
	return ok(c, list, err)
}

// getHost shows one host.
//
//	@Summary		Get a host
//	@Description	Its labels are the operator's over those that its agent reports.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			host	path		string	true	"The host"	example(gpu-1)
//	@Success		200		{object}	wire.Host
//	@Failure		400,401,403,404,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host} [get]
func (s *server) getHost(c *call) error {
	name := c.name("host")
	if err := c.Err(); err != nil {
		return err
	}
	h, err := query.FindHost(c.snapshot, name)
	if err != nil {
		return err
	}
	hosts, err := s.queries.ShowHosts(c.ctx, []*fleet.Host{h})
	return ok(c, hosts[0], err)
}

// patchHost changes a host's labels or maintenance.
//
//	@Summary		Label or drain a host
//	@Description	Sets labels, and with null removes them. They outlast and override the host's own. The plan says what that does to its QPs.
//	@Description	While a host in maintenance is away, it degrades no policy and budgets charge it nothing.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			host	path		string				true	"The host"	example(gpu-1)
//	@Param			change	body		wire.HostChange	true	"What to change"
//	@Param			dry_run	query		bool				false	"Store nothing, and answer with the plan"
//	@x-example		{"labels": {"tier": "gold", "spare": null}}
//	@Success		200		{object}	wire.Host
//	@Failure		400,401,403,404,413,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host} [patch]
func (s *server) patchHost(c *call) error {
	name := c.name("host")
	w := c.write()
	change, err := decode[wire.HostChange](c)
	if err != nil {
		return err
	}
	host, err := s.intent.PatchHost(c.ctx, w, name, change)
	return ok(c, host, err)
}

// deleteHost forgets a host.
//
//	@Summary		Delete a host
//	@Description	With its devices. It must not be connected. Budgets get back what they were charged for it.
//	@Description	The example deletes the host that the import example creates, so run that first.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			host	path	string	true	"The host"	example(lab-2)
//	@Success		204
//	@Failure		400,401,403,404,409,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host} [delete]
func (s *server) deleteHost(c *call) error {
	name := c.name("host")
	if err := c.Err(); err != nil {
		return err
	}
	err := s.intent.DeleteHost(c.ctx, c.realWrite(), name)
	return noContent(c, err)
}

// importHost reads a real host's tool output.
//
//	@Summary		Import a host's inventory
//	@Description	The body is the output of ibv_devinfo (best with -v), rdma resource show qp and rdma statistic show, as text or JSON,
//	@Description	alone or one after another; ibstat, ibstatus and rdma dev are read too. It must be of one host. What it does not say stays unknown, or stays as an earlier import had it.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Accept			plain
//	@Param			host	path		string	true	"The host, which is created if new"	example(lab-2)
//	@Param			output	body		string	true	"The tools' output"
//	@Param			dry_run	query		bool	false	"Store nothing, and answer with the plan"
//	@x-example		"hca_id: mlx5_0\n  fw_ver: 22.36.1010\n  vendor_id: 0x02c9\n  vendor_part_id: 4125\n  phys_port_cnt: 1\n  max_qp: 131072\n  max_qp_wr: 32768\n  packet_pacing_caps:\n    qp_rate_limit_min: 1kbps\n    qp_rate_limit_max: 100000000kbps\n    supported_qp:\n      SUPPORT_RAW_PACKET\n  port: 1\n    state: PORT_ACTIVE (4)\n    link_layer: Ethernet\n    active_width: 4X (2)\n    active_speed: 25.0 Gbps (32)\n"
//	@Success		200		{object}	wire.Imported
//	@Failure		400,401,403,409,413,429,503	{object}	wire.Problem
//	@Router			/v1/hosts/{host}/import [post]
func (s *server) importHost(c *call) error {
	name := c.name("host")
	w := c.write()
	if err := c.Err(); err != nil {
		return err
	}

	text, err := httpx.Body(c.w, c.r, inventory.MaxInputBytes)
	if err != nil {
		return err
	}
	found, err := inventory.Read(text)
	if err != nil {
		return wire.InvalidRequest.Wrap(err)
	}

	imported, err := s.intent.Import(c.ctx, w, name, found.Devices, inventory.NameQPTypes)
	warnings := append([]string{}, found.Warnings...) // never nil, so that none is [] in JSON
	imported.Warnings = append(warnings, imported.Warnings...)
	return ok(c, imported, err)
}
