package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"qpacer/client"
	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/rdma"
	"qpacer/wire"
)

// Simulator is a client of a simulator's API. A refusal comes back as a *wire.Problem.
type Simulator struct {
	URL, Token string
	// HTTP may be nil.
	HTTP *http.Client
}

// QPs lists the QPs that have some labels, such as "tenant=a", or with "" all. Up to
// wire.MaxPageSize of them are one atomic snapshot.
func (s Simulator) QPs(ctx context.Context, labels string) ([]devicesim.QP, error) {
	return client.Collect(func(page client.Page) (wire.List[devicesim.QP], error) { return s.QPPage(ctx, labels, page) })
}

// QPPage is one page of QPs.
func (s Simulator) QPPage(ctx context.Context, labels string, page client.Page) (wire.List[devicesim.QP], error) {
	query := pageQuery(page)
	if labels != "" {
		query.Set("label", labels)
	}
	return call[wire.List[devicesim.QP]](ctx, s, http.MethodGet, "/sim/v1/qps?"+query.Encode(), nil)
}

// Modifies counts the commands with a rate that all present QPs have had.
func (s Simulator) Modifies(ctx context.Context) (sum uint64, err error) {
	devices, err := client.Collect(func(page client.Page) (wire.List[simapi.DeviceView], error) {
		return call[wire.List[simapi.DeviceView]](ctx, s, http.MethodGet, "/sim/v1/devices?"+pageQuery(page).Encode(), nil)
	})
	for _, device := range devices {
		sum += device.Modifies
	}
	return sum, err
}

func pageQuery(page client.Page) url.Values {
	query := url.Values{"limit": {strconv.Itoa(page.Limit)}}
	if page.Cursor != "" {
		query.Set("cursor", page.Cursor)
	}
	return query
}

// Create makes a QP and walks it to its state.
func (s Simulator) Create(ctx context.Context, host, device string, spec simapi.QPSpec) (devicesim.QP, error) {
	return call[devicesim.QP](ctx, s, http.MethodPost, devicePath(host, device)+"/qps", spec)
}

// Destroy removes a QP.
func (s Simulator) Destroy(ctx context.Context, qp devicesim.QP) error {
	_, err := call[struct{}](ctx, s, http.MethodDelete, qpPath(qp), nil)
	return err
}

// SetTraffic replaces what a QP offers. With nil it falls idle.
func (s Simulator) SetTraffic(ctx context.Context, qp devicesim.QP, traffic *devicesim.Traffic) error {
	_, err := call[struct{}](ctx, s, http.MethodPatch, qpPath(qp), map[string]*devicesim.Traffic{"traffic": traffic})
	return err
}

// Modify makes the application's verb. The errno is "" if the device took it.
func (s Simulator) Modify(ctx context.Context, qp devicesim.QP, verb simapi.ModifyCall) (rdma.Errno, error) {
	result, err := call[simapi.ModifyResult](ctx, s, http.MethodPost, qpPath(qp)+"/modify", verb)
	return result.Errno, err
}

// Inject starts a fault that takes no arguments, such as firmware_reset.
func (s Simulator) Inject(ctx context.Context, host, device, kind string) error {
	_, err := call[struct{}](ctx, s, http.MethodPost, devicePath(host, device)+"/faults", simapi.Fault{Kind: kind})
	return err
}

// ClearFaults ends a device's lasting faults.
func (s Simulator) ClearFaults(ctx context.Context, host, device string) error {
	_, err := call[struct{}](ctx, s, http.MethodDelete, devicePath(host, device)+"/faults", nil)
	return err
}

func devicePath(host, device string) string {
	return "/sim/v1/hosts/" + url.PathEscape(host) + "/devices/" + url.PathEscape(device)
}

func qpPath(qp devicesim.QP) string {
	return fmt.Sprintf("%s/qps/%d", devicePath(qp.Host, qp.Device), qp.QPN)
}

// call sends body as JSON, unless it is nil, and decodes the answer.
func call[T any](ctx context.Context, s Simulator, method, path string, body any) (result T, err error) {
	var text []byte
	if body != nil {
		text, err = json.Marshal(body)
		if err != nil {
			return result, err
		}
	}

	request, err := http.NewRequestWithContext(ctx, method, s.URL+path, bytes.NewReader(text))
	if err != nil {
		return result, err
	}
	request.Header.Set("Authorization", "Bearer "+s.Token)
	request.Header.Set("Content-Type", "application/json")
	answer, err := cmp.Or(s.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return result, err
	}
	defer answer.Body.Close()

	text, err = io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode == http.StatusNoContent {
		return result, err
	}
	if answer.StatusCode < http.StatusMultipleChoices {
		return result, json.Unmarshal(text, &result)
	}
	problem := &wire.Problem{}
	if err := json.Unmarshal(text, problem); err != nil {
		return result, fmt.Errorf("%s %s answered %d: %w", method, path, answer.StatusCode, err)
	}
	return result, problem
}
