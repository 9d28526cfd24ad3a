package rdma

import (
	"fmt"

	"qpacer/internal/plumbing/field"
)

// The bounds of NVMe over RDMA's queue_size option, and its default.
const (
	MinQueueDepth     = 16
	MaxQueueDepth     = 1024
	DefaultQueueDepth = 128
)

const (
	// A command takes three send requests (register, send, invalidate) and a queue one more.
	workRequestsPerCommand = 4
	smallestQueue          = 2 // sqsize counts from zero, and a target refuses 0
	upstreamDepth          = 256
	upstreamDepthWithPI    = 128
)

// DepthLimit names what set a queue's depth.
type DepthLimit string

// What can limit a depth. On a tie the first of these is named.
const (
	ByRequest          DepthLimit = "requested"
	ByInitiator        DepthLimit = "initiator_max_qp_wr"
	ByTarget           DepthLimit = "target_max_qp_wr"
	ByMetadata         DepthLimit = "metadata"
	ByIntegrityOffload DepthLimit = "initiator_integrity_offload"
	ByUpstreamMaximum  DepthLimit = "upstream_max"
)

// Depth is a negotiated queue depth.
type Depth struct {
	Depth uint32 `json:"depth" example:"128"`
	// SQSize is the zero-based size that goes on the wire.
	SQSize    uint32     `json:"sqsize" example:"127"`
	LimitedBy DepthLimit `json:"limited_by"`
}

// QueueDepth is the depth of an NVMe over RDMA queue by two rules.
type QueueDepth struct {
	// ByCapability is what both devices can hold.
	ByCapability Depth `json:"by_capability"`
	// Upstream is what Linux picks with the target port at its maximum, whatever the devices hold.
	Upstream Depth `json:"upstream"`
	// Assumption says what Upstream takes for granted, where a device leaves it unknown.
	Assumption string `json:"assumption,omitempty"`
}

// NegotiateDepth works out a queue's depth for a request within MinQueueDepth..MaxQueueDepth. It
// fails where the two devices can have no queue.
func NegotiateDepth(initiator, target Device, requested uint32, metadata bool) (QueueDepth, error) {
	initiatorDepth, err := deepestQueue(initiator)
	if err != nil {
		return QueueDepth{}, field.In("initiator", err)
	}
	targetDepth, err := deepestQueue(target)
	if err != nil {
		return QueueDepth{}, field.In("target", err)
	}

	asked := Depth{Depth: requested, SQSize: requested - 1, LimitedBy: ByRequest}
	upstream := asked
	if metadata {
		upstream = upstream.atMost(upstreamDepthWithPI, ByMetadata)
	}
	// Newer kernels do not show the capability. Of Linux's drivers only mlx5 has it.
	offload := initiator.Capabilities.IntegrityOffload
	assumed := offload == nil && (initiator.Driver == Mlx5 || initiator.Driver == UnknownDriver)
	hasOffload := offload != nil && *offload
	if assumed || hasOffload {
		upstream = upstream.atMost(upstreamDepthWithPI, ByIntegrityOffload)
	}

	var assumption string
	if assumed && upstream.LimitedBy == ByIntegrityOffload {
		assumption = fmt.Sprintf("%s does not say whether it has integrity offload, and is taken to, as mlx5 cards generally do. "+
			"If it has none, set capabilities.integrity_offload to false with PATCH.", initiator.Name)
	}
	return QueueDepth{
		ByCapability: asked.atMost(initiatorDepth, ByInitiator).atMost(targetDepth, ByTarget),
		Upstream:     upstream.atMost(upstreamDepth, ByUpstreamMaximum),
		Assumption:   assumption,
	}, nil
}

func (d Depth) atMost(limit uint32, why DepthLimit) Depth {
	if d.Depth <= limit {
		return d
	}
	return Depth{Depth: limit, SQSize: limit - 1, LimitedBy: why}
}

// deepestQueue is the most commands that one of a device's QPs can hold.
func deepestQueue(d Device) (uint32, error) {
	maxWR := d.Capabilities.MaxQPWR
	switch {
	case d.Driver == EFA:
		return 0, fmt.Errorf("%s is an EFA device, which has no RC QPs and cannot carry NVMe over RDMA: choose another device", d.Name)
	case maxWR == nil:
		return 0, fmt.Errorf("the max_qp_wr of %s is unknown: import the output of ibv_devinfo -v, or set capabilities.max_qp_wr with PATCH", d.Name)
	case *maxWR/workRequestsPerCommand < smallestQueue:
		return 0, fmt.Errorf("%s has max_qp_wr %d, and the smallest queue needs %d: choose another device", d.Name, *maxWR, smallestQueue*workRequestsPerCommand)
	}
	return *maxWR / workRequestsPerCommand, nil
}
