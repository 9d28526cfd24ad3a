package simapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"qpacer/devicesim"
	"qpacer/internal/plumbing/field"
	"qpacer/internal/plumbing/httpx"
	"qpacer/rdma"
	"qpacer/wire"
)

// answerQP responds with a QP as it is now.
func answerQP(w http.ResponseWriter, status int, at devicesim.Endpoint) error {
	qp, exists := at.Device.QP(at.QPN)
	if !exists {
		return refusal(at, rdma.ENOENT)
	}
	return httpx.JSON(w, status, qp)
}

// getQP shows one QP.
//
//	@Summary Get a QP
//	@Description The truth about one QP: the limit that the hardware holds and the bytes that it has carried.
//	@Tags qps
//	@Security BearerAuth
//	@Param host path string true "The host" default(gpu-1)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Param qpn path integer true "The QP's number" default(2)
//	@Success 200 {object} devicesim.QP
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host, device or QP"
//	@Router /sim/v1/hosts/{host}/devices/{device}/qps/{qpn} [get]
func getQP(w http.ResponseWriter, _ *http.Request, at devicesim.Endpoint) error {
	return answerQP(w, http.StatusOK, at)
}

// postQP creates a QP as an application would.
//
//	@Summary Create a QP
//	@Description Creates it in RESET and walks it to its state through the host's agent, as an application would, so that
//	@Description a policy's limit is in place before its first byte.
//	@Tags qps
//	@Security BearerAuth
//	@Param host path string true "The host" default(gpu-1)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Param qp body simapi.QPSpec true "One entry of the fleet file's qps, without count"
//	@x-example {"type": "RC", "labels": {"tenant": "train"}, "traffic": {"op": "write", "rate": "10Gbps", "message_bytes": 1048576}}
//	@Success 201 {object} devicesim.QP
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host or device"
//	@Failure 409 {object} wire.Problem "The device is full, or the peer has a peer"
//	@Failure 413 {object} wire.Problem "The body is too large"
//	@Failure 503 {object} wire.Problem "EFA's admin queue has stopped"
//	@Router /sim/v1/hosts/{host}/devices/{device}/qps [post]
func (s *Simulator) postQP(w http.ResponseWriter, r *http.Request, device *devicesim.Device) error {
	spec, err := httpx.Decode[QPSpec](w, r)
	if err != nil {
		return err
	}
	at, err := s.createQP(device, spec)
	if err != nil {
		return err
	}
	w.Header().Set("Location", fmt.Sprintf("/sim/v1/hosts/%s/devices/%s/qps/%d", device.Host(), device.Card().Name, at.QPN))
	return answerQP(w, http.StatusCreated, at)
}

// QPChange changes what a QP's application does. What is left out stays as it is.
type QPChange struct {
	// Traffic replaces what the QP offers. With null it falls idle.
	Traffic *devicesim.Traffic `json:"traffic" extensions:"x-nullable"`
	// Peer connects the QP to one of its type. With null it talks to an unlimited one again.
	Peer *rdma.Peer `json:"peer" extensions:"x-nullable"`
}

// patchQP changes what a QP's application does.
//
//	@Summary Change a QP's traffic or peer
//	@Description Connecting is mutual, and a former peer is left with none. The example wakes an analytics QP that was
//	@Description nearly idle, which shifts a fleet budget to its host. The demo then stops varying that QP's load.
//	@Tags qps
//	@Security BearerAuth
//	@Param host path string true "The host" default(gpu-4)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Param qpn path integer true "The QP's number" default(18)
//	@Param change body simapi.QPChange true "What to change"
//	@x-example {"traffic": {"op": "write", "rate": "30Gbps", "message_bytes": 262144}}
//	@Success 200 {object} devicesim.QP
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host, device or QP"
//	@Failure 409 {object} wire.Problem "The peer has another peer"
//	@Failure 413 {object} wire.Problem "The body is too large"
//	@Router /sim/v1/hosts/{host}/devices/{device}/qps/{qpn} [patch]
func (s *Simulator) patchQP(w http.ResponseWriter, r *http.Request, at devicesim.Endpoint) error {
	body, err := httpx.Body(w, r, httpx.MaxBodyBytes)
	if err != nil {
		return err
	}
	change, err := httpx.Unmarshal[QPChange](body)
	if err != nil {
		return err
	}
	given, err := httpx.Unmarshal[map[string]json.RawMessage](body) // tells null from left out
	if err != nil {
		return err
	}

	// The traffic is checked first and set last, so that a refused request changes nothing.
	qp, _ := at.Device.QP(at.QPN)
	changed := QPSpec{Type: qp.Type, Traffic: change.Traffic}
	if _, err := changed.recipe(at.Device.Card()); err != nil {
		return invalid(err)
	}
	if given["peer"] != nil {
		if err := s.setPeer(at, change.Peer); err != nil {
			return err
		}
	}
	if given["traffic"] != nil {
		s.patched.Store(at, true)
		if err := at.Device.SetTraffic(at.QPN, change.Traffic); err != nil {
			return refusal(at, err)
		}
	}
	return answerQP(w, http.StatusOK, at)
}

// deleteQP destroys a QP.
//
//	@Summary Destroy a QP
//	@Description Frees its shaper or rate-table entry, and leaves its peer with none. Its number is not soon used again.
//	@Tags qps
//	@Security BearerAuth
//	@Param host path string true "The host" default(old-1)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Param qpn path integer true "The QP's number" default(5)
//	@Success 204 "Destroyed"
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host, device or QP"
//	@Failure 503 {object} wire.Problem "EFA's admin queue has stopped"
//	@Router /sim/v1/hosts/{host}/devices/{device}/qps/{qpn} [delete]
func (s *Simulator) deleteQP(w http.ResponseWriter, _ *http.Request, at devicesim.Endpoint) error {
	if err := s.destroyQP(at); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// ModifyCall is an application's call of the modify verb.
type ModifyCall struct {
	// State makes it a transition. Without one it is the rate-only call.
	State rdma.QPState `json:"state,omitempty" swaggertype:"string" enums:"RESET,INIT,RTR,RTS,SQD,SQE,ERR"`
	// RateKbps goes to the device as it is, 0 included.
	RateKbps *uint32 `json:"rate_kbps,omitempty" example:"1000000"`
	// MaxBurstBytes and TypicalPacketBytes exist only in the rate-only call. 0 is the device's default.
	MaxBurstBytes      uint32 `json:"max_burst_bytes,omitempty"`
	TypicalPacketBytes uint16 `json:"typical_packet_bytes,omitempty"`
}

// ModifyResult is the verb's answer.
type ModifyResult struct {
	// Errno is empty on success.
	Errno rdma.Errno `json:"errno" swaggertype:"string" example:"EINVAL"`
}

// modify checks the call, and converts it for the device. Its error starts with the field at fault.
func (c ModifyCall) modify() (m rdma.Modify, err error) {
	if c.RateKbps != nil {
		m.Limit = &rdma.Limit{RateKbps: *c.RateKbps, MaxBurstBytes: c.MaxBurstBytes, TypicalPacketBytes: c.TypicalPacketBytes}
	}
	switch {
	case c.State == "" && c.RateKbps == nil:
		return m, field.Errorf("rate_kbps", "give it for the rate-only call (0 asks for no limit), or give a state")
	case c.State == "":
		return m, nil
	case c.MaxBurstBytes != 0 || c.TypicalPacketBytes != 0:
		return m, field.Errorf("state", "a transition has no max_burst_bytes or typical_packet_bytes: send them in a call with no state")
	}
	m.State, err = rdma.ParseQPState(string(c.State))
	if err != nil {
		return m, field.In("state", err)
	}
	return m, nil
}

// modifyQP makes an application's modify verb.
//
//	@Summary Call the modify verb
//	@Description The application's own call. With a state it is a transition, to which the agent may add a policy's rate.
//	@Description With none it is the rate-only call. The device's refusal is a 200 with its errno.
//	@Tags qps
//	@Security BearerAuth
//	@Param host path string true "The host" default(gpu-1)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Param qpn path integer true "The QP's number" default(14)
//	@Param call body simapi.ModifyCall true "The verb's attributes"
//	@x-example {"rate_kbps": 500000}
//	@Success 200 {object} simapi.ModifyResult
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host, device or QP"
//	@Failure 413 {object} wire.Problem "The body is too large"
//	@Router /sim/v1/hosts/{host}/devices/{device}/qps/{qpn}/modify [post]
func (s *Simulator) modifyQP(w http.ResponseWriter, r *http.Request, at devicesim.Endpoint) error {
	call, err := httpx.Decode[ModifyCall](w, r)
	if err != nil {
		return err
	}
	m, err := call.modify()
	if err != nil {
		return invalid(err)
	}
	err = s.hostOf(at.Device).modify(at, m)
	errno, isErrno := errors.AsType[rdma.Errno](err)
	if err != nil && !isErrno {
		return err
	}
	return httpx.JSON(w, http.StatusOK, ModifyResult{Errno: errno})
}

// getDebugfs shows a QP as bnxt_re's debugfs does.
//
//	@Summary Read a QP's debugfs file
//	@Description The text that bnxt_re shows for a QP, with its shaper and rate. No other driver has such a file.
//	@Tags qps
//	@Security BearerAuth
//	@Produce plain
//	@Param host path string true "The host" default(gpu-1)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Param qpn path integer true "The QP's number" default(2)
//	@Success 200 {string} string "The file"
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such QP, or its driver is not bnxt_re"
//	@Router /sim/v1/hosts/{host}/devices/{device}/qps/{qpn}/debugfs [get]
func getDebugfs(w http.ResponseWriter, _ *http.Request, at devicesim.Endpoint) error {
	text, exists := at.Device.Debugfs(at.QPN)
	if !exists {
		return wire.NotFound.Errorf("%s has no debugfs file for QP %d, as only bnxt_re has them: get the QP itself to see its limit", at.Device, at.QPN)
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprint(w, text)
	return nil
}
