package simapi

import (
	"net/http"
	"slices"
	"strings"

	"qpacer/devicesim"
	"qpacer/devicesim/efa"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/plumbing/httpx"
	"qpacer/rdma"
	"qpacer/wire"
)

// @Summary Read a device's raw counters
// @Description Under the driver's own names and in its units, as of this moment. 32-bit counters wrap, and a firmware
// @Description reset starts all from 0.
// @Tags devices
// @Security BearerAuth
// @Param host path string true "The host" default(gpu-1)
// @Param device path string true "The device" default(bnxt_re0)
// @Success 200 {object} rdma.Counters
// @Failure 400 {object} wire.Problem "The request is not valid"
// @Failure 401 {object} wire.Problem "The token is missing or wrong"
// @Failure 404 {object} wire.Problem "There is no such host or device"
// @Router /sim/v1/hosts/{host}/devices/{device}/counters [get]
func getCounters(w http.ResponseWriter, _ *http.Request, device *devicesim.Device) error {
	return httpx.JSON(w, http.StatusOK, device.Counters())
}

// AdminCommand is a command for EFA's admin queue.
type AdminCommand struct {
	efa.Command
	// Labels are for the QP that CREATE_QP makes.
	Labels rdma.Labels `json:"labels,omitempty" swaggertype:"object,string"`
}

// @Summary Submit a command to EFA's admin queue
// @Description Takes an opcode, by name or number, and that command's fields. The device's refusal is a 200 with its
// @Description status and errno. The example registers 4 GiB in the protection domain of the demo's QPs.
// @Tags devices
// @Security BearerAuth
// @Param host path string true "The host" default(cloud-1)
// @Param device path string true "The device" default(efa_0)
// @Param command body simapi.AdminCommand true "The command"
// @x-example {"opcode": "REG_MR", "pd": 1, "mr_length": 4294967296, "page_shift": 21, "permissions": 7}
// @Success 200 {object} efa.Completion
// @Failure 400 {object} wire.Problem "The request is not valid"
// @Failure 401 {object} wire.Problem "The token is missing or wrong"
// @Failure 404 {object} wire.Problem "There is no such host or device"
// @Failure 413 {object} wire.Problem "The body is too large"
// @Router /sim/v1/hosts/{host}/devices/{device}/admin [post]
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
	defer s.notePeer(devicesim.Endpoint{Device: device, QPN: cmd.QPHandle})()
	done, err := s.hostOf(device).admin(device, cmd.Command, cmd.Labels.Set())
	if err != nil {
		return invalid(err)
	}
	return httpx.JSON(w, http.StatusOK, done)
}

// The faults that are not a device's own lasting ones.
const (
	firmwareReset = "firmware_reset"
	agentRestart  = "agent_restart"
	partition     = "partition"
	setCounter    = "set_counter"
	ownerStop     = "owner_stop"
	ownerKill     = "owner_kill"
	ownerRestart  = "owner_restart"
)

// Fault is a failure to inject.
type Fault struct {
	Kind string `json:"kind" validate:"required" enums:"firmware_reset,agent_restart,partition,set_counter,owner_stop,owner_kill,owner_restart,command_timeout,shaper_leak,stats_length_mismatch"`
	// Port, Name and Value are set_counter's. Without a port, or with 0, the counter is the device's own.
	Port  uint32  `json:"port,omitempty"`
	Name  string  `json:"name,omitempty"`
	Value *uint64 `json:"value,omitempty" swaggertype:"number"`
	// Comm names the process for the three owner faults. Labels are for the QPs of owner_restart's successor, if they differ.
	Comm   string        `json:"comm,omitempty"`
	Labels rdma.LabelSet `json:"labels,omitempty" swaggertype:"object,string"`
}

// @Summary Inject a fault
// @Description firmware_reset (shapers and counters are lost, QPs kept), agent_restart (of the device's host), set_counter,
// @Description owner_kill and owner_restart (a successor reuses the QP numbers) happen once. partition (the device's host cannot reach the servers),
// @Description owner_stop (calls on its QPs hang), command_timeout, shaper_leak (confirmed, but not shaping) and stats_length_mismatch (bnxt_re's
// @Description statistics block freezes) last until they are cleared.
// @Tags faults
// @Security BearerAuth
// @Param host path string true "The host" default(gpu-1)
// @Param device path string true "The device" default(bnxt_re0)
// @Param fault body simapi.Fault true "The fault"
// @x-example {"kind": "firmware_reset"}
// @Success 204 "Injected"
// @Failure 400 {object} wire.Problem "The request is not valid"
// @Failure 401 {object} wire.Problem "The token is missing or wrong"
// @Failure 404 {object} wire.Problem "There is no such host or device"
// @Failure 413 {object} wire.Problem "The body is too large"
// @Router /sim/v1/hosts/{host}/devices/{device}/faults [post]
func (s *Simulator) injectFault(w http.ResponseWriter, r *http.Request, device *devicesim.Device) error {
	fault, err := httpx.Decode[Fault](w, r)
	if err != nil {
		return err
	}
	if fault.Kind != setCounter && fault != (Fault{Kind: fault.Kind, Comm: fault.Comm, Labels: fault.Labels}) {
		return wire.InvalidRequest.Fieldf("kind", "only set_counter takes port, name and value: leave them out")
	}
	if !strings.HasPrefix(fault.Kind, "owner_") && fault.Comm != "" || fault.Kind != ownerRestart && fault.Labels != "" {
		return wire.InvalidRequest.Fieldf("kind", "only the owner faults take comm, and only owner_restart labels: leave them out")
	}
	switch fault.Kind {
	case agentRestart:
		if err := s.hostOf(device).restartAgent(); err != nil {
			return err
		}
	case partition:
		s.hostOf(device).uplink.cutOff()
	default:
		if err := s.breakDevice(device, fault); err != nil {
			return invalid(err)
		}
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// breakDevice's error starts with the field at fault.
func (s *Simulator) breakDevice(device *devicesim.Device, fault Fault) error {
	switch lasting := devicesim.Fault(fault.Kind); {
	case fault.Kind == firmwareReset:
		s.hostOf(device).resetFirmware(device)
		return nil
	case fault.Kind == setCounter && fault.Value == nil:
		return field.Errorf("value", "give the number that the counter should hold")
	case fault.Kind == setCounter:
		return device.SetCounter(fault.Port, fault.Name, *fault.Value)
	case fault.Kind == ownerStop:
		return device.Stop(fault.Comm)
	case fault.Kind == ownerKill || fault.Kind == ownerRestart:
		return s.killOwner(device, fault.Comm, fault.Kind == ownerRestart, fault.Labels)
	case slices.Contains(devicesim.Faults, lasting):
		return device.Inject(lasting)
	}
	return field.Errorf("kind", "%.40q is not a fault: use one of %s, %s", fault.Kind,
		rdma.Join([]string{firmwareReset, agentRestart, partition, setCounter, ownerStop, ownerKill, ownerRestart}), rdma.Join(devicesim.Faults))
}

// @Summary Clear a device's faults
// @Description Ends owner_stop, command_timeout, shaper_leak and stats_length_mismatch, and a partition of the device's host.
// @Tags faults
// @Security BearerAuth
// @Param host path string true "The host" default(gpu-1)
// @Param device path string true "The device" default(bnxt_re0)
// @Success 204 "Cleared"
// @Failure 400 {object} wire.Problem "The request is not valid"
// @Failure 401 {object} wire.Problem "The token is missing or wrong"
// @Failure 404 {object} wire.Problem "There is no such host or device"
// @Router /sim/v1/hosts/{host}/devices/{device}/faults [delete]
func (s *Simulator) clearFaults(w http.ResponseWriter, _ *http.Request, device *devicesim.Device) error {
	device.ClearFaults()
	s.hostOf(device).uplink.restore()
	w.WriteHeader(http.StatusNoContent)
	return nil
}
