package simapi

import (
	"net/http"
	"slices"
	"strings"

	"qpacer/devicesim"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/plumbing/httpx"
	"qpacer/rdma"
	"qpacer/wire"
)

// The kinds of fault, besides those in devicesim.Faults.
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

// checkFields refuses the fields that the fault's kind does not take.
func (f Fault) checkFields() error {
	hasCounter := f.Port != 0 || f.Name != "" || f.Value != nil
	if hasCounter && f.Kind != setCounter {
		return wire.InvalidRequest.Fieldf("kind", "only set_counter takes port, name and value: leave them out")
	}
	strayComm := f.Comm != "" && !strings.HasPrefix(f.Kind, "owner_")
	strayLabels := f.Labels != "" && f.Kind != ownerRestart
	if strayComm || strayLabels {
		return wire.InvalidRequest.Fieldf("kind", "only the owner faults take comm, and only owner_restart labels: leave them out")
	}
	return nil
}

// injectFault breaks a device, its host or a process.
//
//	@Summary Inject a fault
//	@Description firmware_reset (shapers and counters are lost, QPs kept), agent_restart (of the device's host), set_counter,
//	@Description owner_kill and owner_restart (a successor reuses the QP numbers) happen once. partition (the device's host cannot reach the servers),
//	@Description owner_stop (calls on its QPs hang), command_timeout, shaper_leak (confirmed, but not shaping) and stats_length_mismatch (bnxt_re's
//	@Description statistics block freezes) last until they are cleared.
//	@Tags faults
//	@Security BearerAuth
//	@Param host path string true "The host" default(gpu-1)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Param fault body simapi.Fault true "The fault"
//	@x-example {"kind": "firmware_reset"}
//	@Success 204 "Injected"
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host or device"
//	@Failure 413 {object} wire.Problem "The body is too large"
//	@Router /sim/v1/hosts/{host}/devices/{device}/faults [post]
func (s *Simulator) injectFault(w http.ResponseWriter, r *http.Request, device *devicesim.Device) error {
	fault, err := httpx.Decode[Fault](w, r)
	if err != nil {
		return err
	}
	if err := fault.checkFields(); err != nil {
		return err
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

// breakDevice injects a fault that strikes one device. Its error starts with the field at fault.
func (s *Simulator) breakDevice(device *devicesim.Device, fault Fault) error {
	switch fault.Kind {
	case firmwareReset:
		s.hostOf(device).resetFirmware(device)
		return nil
	case setCounter:
		if fault.Value == nil {
			return field.Errorf("value", "give the number that the counter should hold")
		}
		return device.SetCounter(fault.Port, fault.Name, *fault.Value)
	case ownerStop:
		return device.Stop(fault.Comm)
	case ownerKill, ownerRestart:
		return s.killOwner(device, fault.Comm, fault.Kind == ownerRestart, fault.Labels)
	}

	lasting := devicesim.Fault(fault.Kind)
	if slices.Contains(devicesim.Faults, lasting) {
		return device.Inject(lasting)
	}
	return field.Errorf("kind", "%.40q is not a fault: use one of %s, %s", fault.Kind,
		rdma.Join([]string{firmwareReset, agentRestart, partition, setCounter, ownerStop, ownerKill, ownerRestart}), rdma.Join(devicesim.Faults))
}

// clearFaults ends the faults that last.
//
//	@Summary Clear a device's faults
//	@Description Ends owner_stop, command_timeout, shaper_leak and stats_length_mismatch, and a partition of the device's host.
//	@Tags faults
//	@Security BearerAuth
//	@Param host path string true "The host" default(gpu-1)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Success 204 "Cleared"
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host or device"
//	@Router /sim/v1/hosts/{host}/devices/{device}/faults [delete]
func (s *Simulator) clearFaults(w http.ResponseWriter, _ *http.Request, device *devicesim.Device) error {
	device.ClearFaults()
	s.hostOf(device).uplink.restore()
	w.WriteHeader(http.StatusNoContent)
	return nil
}
