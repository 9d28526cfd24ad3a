package simapi

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"qpacer/devicesim"
	"qpacer/internal/plumbing/httpx"
	"qpacer/rdma"
	"qpacer/wire"
)

// DeviceView is a simulated device and its host.
type DeviceView struct {
	Host string `json:"host" example:"gpu-1"`
	rdma.Device
	// Modifies is the sum of its present QPs' modifies.
	Modifies uint64 `json:"modifies" swaggertype:"integer"`
}

// listDevices serves a page of devices.
//
//	@Summary List the simulated devices
//	@Description Every device of this simulator as it describes itself, by host and name.
//	@Tags devices
//	@Security BearerAuth
//	@Param limit query integer false "Items in a page" default(100) minimum(1) maximum(1000)
//	@Param cursor query string false "The next of the page before"
//	@Success 200 {object} wire.List[simapi.DeviceView]
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Router /sim/v1/devices [get]
func (s *Simulator) listDevices(w http.ResponseWriter, r *http.Request) error {
	query := httpx.ParseQuery(r)
	page := query.Page("sim-devices")
	rest := s.devices
	if page.After != "" {
		rest = s.devicesFrom(page.After)
		if len(rest) == 0 {
			query.BadCursor()
		} else {
			rest = rest[1:]
		}
	}
	if err := query.Err(); err != nil {
		return err
	}

	// One more than the limit shows whether there is another page.
	var views []DeviceView
	for _, device := range rest[:min(len(rest), page.Limit+1)] {
		views = append(views, DeviceView{device.Host(), device.Describe(), device.Modifies()})
	}
	return httpx.JSON(w, http.StatusOK, httpx.Paged(page, views, func(v DeviceView) string { return v.Host + "/" + v.Name }))
}

// devicesFrom returns the device named HOST/DEVICE and those after it, or none if there is no such device.
func (s *Simulator) devicesFrom(path string) []*devicesim.Device {
	host, name, _ := strings.Cut(path, "/")
	at, found := slices.BinarySearchFunc(s.devices, name, func(d *devicesim.Device, name string) int { return compareDevice(d, host, name) })
	if !found {
		return nil
	}
	return s.devices[at:]
}

// listFleetQPs serves a page of all devices' QPs.
//
//	@Summary List the QPs of the whole fleet
//	@Description By host, device and number. Each page is one snapshot: there was a moment at which all its states and
//	@Description limits held together, so its rate_kbps can be added up.
//	@Tags qps
//	@Security BearerAuth
//	@Param label query string false "Only QPs with these labels, as KEY=VALUE separated by commas" example(tenant=train)
//	@Param limit query integer false "Items in a page" default(100) minimum(1) maximum(1000)
//	@Param cursor query string false "The next of the page before"
//	@Success 200 {object} wire.List[devicesim.QP]
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Router /sim/v1/qps [get]
func (s *Simulator) listFleetQPs(w http.ResponseWriter, r *http.Request) error {
	return s.pageQPs(w, r, "sim-qps", s.devices)
}

// listQPs serves a page of one device's QPs.
//
//	@Summary List a device's QPs
//	@Description The truth about each QP, by number: the limit that the hardware holds and the bytes that it has carried.
//	@Tags qps
//	@Security BearerAuth
//	@Param host path string true "The host" default(gpu-1)
//	@Param device path string true "The device" default(bnxt_re0)
//	@Param label query string false "Only QPs with these labels, as KEY=VALUE separated by commas" example(tenant=train)
//	@Param limit query integer false "Items in a page" default(100) minimum(1) maximum(1000)
//	@Param cursor query string false "The next of the page before"
//	@Success 200 {object} wire.List[devicesim.QP]
//	@Failure 400 {object} wire.Problem "The request is not valid"
//	@Failure 401 {object} wire.Problem "The token is missing or wrong"
//	@Failure 404 {object} wire.Problem "There is no such host or device"
//	@Router /sim/v1/hosts/{host}/devices/{device}/qps [get]
func (s *Simulator) listQPs(w http.ResponseWriter, r *http.Request) error {
	device, err := s.pathDevice(r)
	if err != nil {
		return err
	}
	return s.pageQPs(w, r, device.String(), []*devicesim.Device{device})
}

// pageQPs serves a page of the QPs of one device, or of all.
func (s *Simulator) pageQPs(w http.ResponseWriter, r *http.Request, list string, devices []*devicesim.Device) error {
	query := httpx.ParseQuery(r)
	page := query.Page(list)
	match := labelFilter(query)
	var afterQPN uint64
	if page.After != "" {
		path, number, _ := strings.Cut(page.After, " ")
		rest := s.devicesFrom(path)
		var err error
		afterQPN, err = strconv.ParseUint(number, 10, 32)
		if err != nil || len(rest) == 0 {
			query.BadCursor()
		}
		if len(devices) > 1 { // the fleet's list goes on at the cursor's device
			devices = rest
		}
	}
	if err := query.Err(); err != nil {
		return err
	}

	qps := s.fabric.Snapshot(devices, uint32(afterQPN), page.Limit+1, match)
	return httpx.JSON[wire.List[devicesim.QP]](w, http.StatusOK, httpx.Paged(page, qps, qpKey))
}

// qpKey is a QP's place in a list, as a cursor holds it.
func qpKey(qp devicesim.QP) string { return fmt.Sprintf("%s/%s %d", qp.Host, qp.Device, qp.QPN) }

// labelFilter reads the parameter label, and returns the test for QPs that have all of its labels.
func labelFilter(query *httpx.Query) func(rdma.LabelSet) bool {
	wanted := rdma.Labels{}
	for pair := range strings.FieldsFuncSeq(query.String("label"), func(r rune) bool { return r == ',' }) {
		key, value, isPair := strings.Cut(pair, "=")
		_, repeated := wanted[key]
		if !isPair || repeated {
			query.Refuse("label", `give each key once, with its value, such as "tenant=train"`)
		}
		wanted[key] = value
	}
	if err := wanted.Check(); err != nil {
		query.Refuse("label", "%v", err)
	}

	pairs := wanted.Set()
	return func(labels rdma.LabelSet) bool {
		for key, want := range pairs.All {
			if value, present := labels.Lookup(key); !present || value != want {
				return false
			}
		}
		return true
	}
}
