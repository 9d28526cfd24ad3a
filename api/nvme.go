package api

import (
	"strings"

	"qpacer/control/query"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

// queueDepth negotiates an NVMe queue's depth.
//
//	@Summary		Work out an NVMe over RDMA queue's depth
//	@Description	From two devices' stored capabilities. by_capability is min(requested, 1024, max_qp_wr / 4 at each end). upstream is what
//	@Description	Linux picks with the target port at its maximum: 256, or 128 with metadata or an initiator capable of integrity offload,
//	@Description	which an mlx5 that does not say is taken to be.
//	@Tags			fleet
//	@Security		BearerAuth
//	@Param			initiator	query		string	true	"HOST/DEVICE"	example(gpu-1/bnxt_re0)
//	@Param			target		query		string	true	"HOST/DEVICE"	example(store-1/mlx5_0)
//	@Param			requested	query		int		false	"From 16 to 1024"	default(128)
//	@Param			metadata	query		bool	false	"Whether the target has protection information on"
//	@Success		200			{object}	rdma.QueueDepth
//	@Failure		400,401,403,404,422,429,503	{object}	wire.Problem
//	@Router			/v1/nvme/queue-depth [get]
func (s *server) queueDepth(c *call) error {
	initiatorKey := c.deviceParam("initiator")
	targetKey := c.deviceParam("target")
	requested := c.Int("requested", rdma.DefaultQueueDepth, rdma.MinQueueDepth, rdma.MaxQueueDepth)
	metadata := c.Bool("metadata")
	if err := c.Err(); err != nil {
		return err
	}

	initiator, err := query.FindDevice(c.snapshot, initiatorKey)
	if err != nil {
		return err
	}
	target, err := query.FindDevice(c.snapshot, targetKey)
	if err != nil {
		return err
	}

	depth, err := rdma.NegotiateDepth(initiator.Description, target.Description, uint32(requested), metadata)
	if err != nil {
		return wire.Unenforceable.Wrap(err)
	}
	return ok(c, depth, nil)
}

// deviceParam reads a query parameter that must be HOST/DEVICE.
func (c *call) deviceParam(param string) record.DeviceKey {
	text := c.String(param)
	host, name, _ := strings.Cut(text, "/")
	if rdma.CheckName(host) != nil || rdma.CheckName(name) != nil {
		c.Refuse(param, "%.130q does not name a device: write HOST/DEVICE, such as gpu-1/bnxt_re0", text)
	}
	return record.DeviceKey{Host: host, Name: name}
}
