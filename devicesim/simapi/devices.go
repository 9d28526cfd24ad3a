package simapi

import (
	"net/http"
	"strings"

	"qpacer/devicesim"
	"qpacer/devicesim/efa"
	"qpacer/internal/plumbing/httpx"
	"qpacer/rdma"
	"qpacer/wire"
)

// getCounters shows a device's raw counters.
//
//	@Summary Read a device's raw counters
//	@Description Under the driver's own names and in its units, as of this moment. 32-bit counters wrap, and a firmware
//	@Description reset starts all from 0.
//	@Tags devices
//	@Security BearerAuth
//	@Param host path string true "The host" default(gpu-1)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Success 200 {object} rdma.Counters
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host or device"
//	@Router /sim/v1/hosts/{host}/devices/{device}/counters [get]
func getCounters(w http.ResponseWriter, _ *http.Request, device *devicesim.Device) error {
	return httpx.JSON(w, http.StatusOK, device.Counters())
}

// AdminCommand is a command for EFA's admin queue.
type AdminCommand struct {
	efa.Command
	// Labels are for the QP that CREATE_QP makes.
	Labels rdma.Labels `json:"labels,omitempty" swaggertype:"object,string"`
}

// submitAdmin passes a command to an EFA device.
//
//	@Summary Submit a command to EFA's admin queue
//	@Description Takes an opcode, by name or number, and that command's fields. The device's refusal is a 200 with its
//	@Description status and errno. The example registers 4 GiB in the protection domain of the demo's QPs.
//	@Tags devices
//	@Security BearerAuth
//	@Param host path string true "The host" default(cloud-1)
//	@Param device path string true "The device" default(efa_0)
//	@Param command body simapi.AdminCommand true "The command"
//	@x-example {"opcode": "REG_MR", "pd": 1, "mr_length": 4294967296, "page_shift": 21, "permissions": 7}
//	@Success 200 {object} efa.Completion
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host or device"
//	@Failure 413 {object} wire.Problem "The body is too large"
//	@Router /sim/v1/hosts/{host}/devices/{device}/admin [post]
func (s *Simulator) submitAdmin(w http.ResponseWriter, r *http.Request, device *devicesim.Device) error {
	cmd, err := httpx.Decode[AdminCommand](w, r)
	if err != nil {
		return err
	}
	if err := cmd.Labels.Check(); err != nil {
		return wire.InvalidRequest.Fieldf("labels", "%v", err)
	}
	if len(cmd.Labels) > 0 && cmd.Opcode != efa.CreateQP {
		return wire.InvalidRequest.Fieldf("labels", "only CREATE_QP takes them: leave them out")
	}
	cmd.QPType = rdma.QPType(strings.ToUpper(string(cmd.QPType)))
	cmd.QPState = rdma.QPState(strings.ToUpper(string(cmd.QPState)))

	formerPeer := peerOf(devicesim.Endpoint{Device: device, QPN: cmd.QPHandle})
	defer s.trackPeer(formerPeer)
	done, err := s.hostOf(device).admin(device, cmd.Command, cmd.Labels.Set())
	if err != nil {
		return invalid(err)
	}
	return httpx.JSON(w, http.StatusOK, done)
}
