package simapi

import (
	"cmp"
	"net/http"
	"strings"

	"qpacer/devicesim"
	"qpacer/internal/plumbing/httpx"
	"qpacer/rdma"
	"qpacer/wire"
)

// NVMeRequest asks for one NVMe over RDMA queue.
type NVMeRequest struct {
	// Initiator and Target are each HOST/DEVICE.
	Initiator string `json:"initiator" validate:"required" example:"gpu-1/bnxt_re0"`
	Target    string `json:"target" validate:"required" example:"store-1/mlx5_0"`
	// Requested is the depth asked for, from 16 to 1024, and 128 if left out.
	Requested *uint32 `json:"requested,omitempty" example:"128"`
	// Labels go on both QPs.
	Labels rdma.Labels `json:"labels,omitempty" swaggertype:"object,string"`
}

// NVMeConnection is a queue at the depth that both devices can hold, and its two kernel-owned QPs.
type NVMeConnection struct {
	rdma.Depth
	Initiator devicesim.QP `json:"initiator"`
	Target    devicesim.QP `json:"target"`
}

// connectNVMe makes the two QPs of an NVMe queue.
//
//	@Summary Connect NVMe over RDMA
//	@Description Makes a kernel-owned RC QP on each device, at the depth that both can hold. No process can modify such
//	@Description a QP, so no policy can limit it. Destroy the QPs to disconnect.
//	@Tags nvme
//	@Security BearerAuth
//	@Param connection body simapi.NVMeRequest true "The two ends"
//	@x-example {"initiator": "gpu-1/bnxt_re0", "target": "store-1/mlx5_0", "requested": 256}
//	@Success 201 {object} simapi.NVMeConnection
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host or device"
//	@Failure 409 {object} wire.Problem "A device is full"
//	@Failure 413 {object} wire.Problem "The body is too large"
//	@Failure 422 {object} wire.Problem "The devices can have no queue"
//	@Router /sim/v1/nvme-connections [post]
func (s *Simulator) connectNVMe(w http.ResponseWriter, r *http.Request) error {
	if err := httpx.ParseQuery(r).Err(); err != nil {
		return err
	}
	request, err := httpx.Decode[NVMeRequest](w, r)
	if err != nil {
		return err
	}
	requested := *cmp.Or(request.Requested, new(uint32(rdma.DefaultQueueDepth)))
	if requested < rdma.MinQueueDepth || requested > rdma.MaxQueueDepth {
		return wire.InvalidRequest.Fieldf("requested", "use a depth from %d to %d", rdma.MinQueueDepth, rdma.MaxQueueDepth)
	}
	initiator, err := s.namedDevice("initiator", request.Initiator)
	if err != nil {
		return err
	}
	target, err := s.namedDevice("target", request.Target)
	if err != nil {
		return err
	}

	depth, err := rdma.NegotiateDepth(initiator.Describe(), target.Describe(), requested, false)
	if err != nil {
		return wire.Unenforceable.Wrap(err)
	}
	connection, err := s.createQueue(initiator, target, depth.ByCapability, request.Labels)
	if err != nil {
		return err
	}
	return httpx.JSON(w, http.StatusCreated, connection)
}

// namedDevice finds the device that a request's field gives as HOST/DEVICE.
func (s *Simulator) namedDevice(field, path string) (*devicesim.Device, error) {
	host, name, isPath := strings.Cut(path, "/")
	if !isPath {
		return nil, wire.InvalidRequest.Fieldf(field, `give HOST/DEVICE, such as "gpu-1/bnxt_re0"`)
	}
	device, err := s.device(host, name)
	if err != nil {
		return nil, wire.NotFound.Fieldf(field, "%s", detail(err))
	}
	return device, nil
}

// sendsPerCommand is a command's register, send and invalidate. A queue needs one request more, to drain.
const sendsPerCommand = 3

// createQueue makes the target's QP, and then the initiator's, which connects to it.
func (s *Simulator) createQueue(initiator, target *devicesim.Device, depth rdma.Depth, labels rdma.Labels) (NVMeConnection, error) {
	spec := QPSpec{Type: rdma.RC, Labels: labels, KernelOwned: true, Comm: "nvmet_rdma", MaxSendWR: sendsPerCommand*depth.Depth + 1}
	to, err := s.createQP(target, spec)
	if err != nil {
		return NVMeConnection{}, err
	}

	spec.Comm = "nvme_rdma"
	spec.Peer = &rdma.Peer{Host: target.Host(), Device: target.Card().Name, QPN: to.QPN}
	from, err := s.createQP(initiator, spec)
	if err != nil {
		_ = s.destroyQP(to) // the first failure is the one to report
		return NVMeConnection{}, err
	}

	connection := NVMeConnection{Depth: depth}
	connection.Initiator, _ = initiator.QP(from.QPN)
	connection.Target, _ = target.QP(to.QPN)
	return connection, nil
}
