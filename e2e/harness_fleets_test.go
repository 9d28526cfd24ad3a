package e2e

import (
	"fmt"
	"testing"
)

// mixedFleet is idle. A device's QPs are numbered from 2.
const mixedFleet = `
hosts:
  - name: gpu
    count: 2
    labels: {rack: r1}
    devices:
      - {name: bnxt_re0, model: bnxt-p7, qps: [{count: 2, type: RC, labels: {tenant: a}}, {type: RC, labels: {tenant: b}}]}
  - name: store
    labels: {rack: r2}
    devices:
      - {name: mlx5_0, model: mlx5-cx6dx, qps: [{type: RC, labels: {tenant: a}}, {count: 2, type: RAW_PACKET, labels: {tenant: video}}]}
  - name: cloud
    devices:
      - {name: efa_0, model: efa, qps: [{type: SRD, labels: {tenant: a}}]}
`

// Devices of mixedFleet, and that of oneDevice. With sim in front, a path is the simulator's.
const (
	sim   = "/sim"
	gpu1  = "/v1/hosts/gpu-1/devices/bnxt_re0"
	mlx5  = "/v1/hosts/store/devices/mlx5_0"
	cloud = "/v1/hosts/cloud/devices/efa_0"
	dev   = "/v1/hosts/h/devices/d"
)

// oneDevice is a fleet of the host h with the device d, which has the given YAML keys.
func oneDevice(keys string) string { return "hosts: [{name: h, devices: [{name: d, " + keys + "}]}]" }

// shapers are the drivers that limit QPs in hardware, each as a model and a QP type that it limits.
var shapers = map[string]string{"bnxt-p7": "RC", "mlx5-cx6dx": "RAW_PACKET"}

// onEachShaper runs a test on one device of each of shapers, with one QP that has the given keys.
func onEachShaper(t *testing.T, qpKeys string, test func(*system)) {
	t.Parallel()
	for model, qpType := range shapers {
		t.Run(model, func(t *testing.T) {
			test(start(t, oneDevice(fmt.Sprintf("model: %s, qps: [{type: %s, %s}]", model, qpType, qpKeys))))
		})
	}
}
