package upgrade

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"qpacer/agent/core"
	"qpacer/cmd/daemon"
	"qpacer/devicesim"
	"qpacer/devicesim/simapi"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// stateDirs has a state directory for each host of the first release whose agents kept one.
const stateDirs = "testdata/c2dfc93/agents"

func TestAReleasedStateDirectoryIsEnforcedWithNoServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testrig.Check(t, os.CopyFS(dir, os.DirFS(stateDirs)))
	qp := func(tenant string) simapi.QPGroup {
		return simapi.QPGroup{QPSpec: simapi.QPSpec{Type: rdma.RC, Labels: rdma.Labels{"tenant": tenant}}}
	}
	device := simapi.Device{Name: "bnxt_re0", Model: devicesim.BnxtP7, QPs: []simapi.QPGroup{qp("batch"), qp("analytics")}}
	fleet := simapi.Fleet{Hosts: []simapi.Host{{Name: "gpu-1", Devices: []simapi.Device{device}}}}
	simulator := testrig.SimulatorClient(testrig.Simulator(t, fleet, daemon.Uplink{StateDir: dir}))

	// The cap is 10 Gbps. Of the fleet's budget of 60 Gbps, the host was granted about half.
	limits := map[string]struct{ least, most rdma.Kbps }{"batch": {10 * rdma.Gbps, 10 * rdma.Gbps}, "analytics": {10 * rdma.Gbps, 40 * rdma.Gbps}}
	for tenant, want := range limits {
		await.Until(t, func() error {
			qps, err := simulator.QPs(t.Context(), "tenant="+tenant)
			if err != nil {
				return err
			}
			if got := rdma.Kbps(qps[0].RateKbps); got < want.least || got > want.most {
				return fmt.Errorf("the QP of %s has %d kbps, want %+v", tenant, got, want)
			}
			return nil
		})
	}
}

// An agent that starts at the instant at which the release's stopped must know all that it knew, and so save the same.
func TestAReleasedStateDirectoryOpensWhole(t *testing.T) {
	t.Parallel()
	hosts, err := os.ReadDir(stateDirs)
	testrig.Check(t, err)
	for _, entry := range hosts {
		t.Run(entry.Name(), func(t *testing.T) {
			read := func(name string) []byte {
				data, err := os.ReadFile(filepath.Join(stateDirs, entry.Name(), name))
				testrig.Check(t, err)
				return data
			}
			var intent struct {
				Clock stream.Clock `cbor:"6,keyasint"`
			}
			var totals struct {
				SavedAt uptime.Instant `cbor:"4,keyasint"`
			}
			testrig.Check(t, cbor.Unmarshal(read("policies.cbor"), &intent))
			testrig.Check(t, cbor.Unmarshal(read("totals.cbor"), &totals))
			now := totals.SavedAt
			host := core.New(core.Config{Host: entry.Name(), Source: rdma.Simulated, Agent: "successor", ReportInterval: time.Second})
			testrig.Check(t, host.RestoreIntent(now, read("policies.cbor")))
			testrig.Check(t, host.RestoreHoldings(now, read("qps.cbor")))
			testrig.Check(t, host.RestoreTotals(now, read("totals.cbor")))

			files := map[string][]byte{"policies.cbor": host.SaveIntent(intent.Clock.At), "qps.cbor": host.SaveHoldings(now), "totals.cbor": host.SaveTotals(now)}
			for name, saved := range files {
				if err := lacks(decodeCBOR(t, saved), decodeCBOR(t, read(name)), name); err != nil {
					t.Errorf("%.1500v", err)
				}
			}
		})
	}
}

// decodeCBOR gives a value the shape of decoded JSON, for lacks.
func decodeCBOR(t *testing.T, data []byte) any {
	var value any
	testrig.Check(t, cbor.Unmarshal(data, &value))
	return likeJSON(value)
}

func likeJSON(value any) any {
	switch value := value.(type) {
	case map[any]any:
		object := map[string]any{}
		for key, field := range value {
			object[fmt.Sprint(key)] = likeJSON(field)
		}
		return object
	case []any:
		for i, item := range value {
			value[i] = likeJSON(item)
		}
		// Records are saved in no fixed order.
		if !slices.ContainsFunc(value, isScalar) {
			slices.SortFunc(value, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		}
		return value
	}
	return fmt.Sprint(value)
}

func isScalar(value any) bool {
	_, scalar := value.(string)
	return scalar
}
