package vm

import (
	"context"
	"fmt"
	"os"
	"testing"

	"qpacer/client"
	"qpacer/e2e/await"
	"qpacer/e2e/testrig"
	"qpacer/wire"
)

// fleet is the server, as one test finds and leaves it: with no policy and no host.
type fleet struct {
	*client.Client
	t *testing.T
	// host is the guest's name in this test.
	host string
}

var hosts int

func newFleet(t *testing.T) *fleet {
	hosts++
	f := &fleet{Client: client.New([]string{os.Getenv("QPACER_SERVER")}, adminToken, nil), t: t, host: fmt.Sprint("vm-", hosts)}
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		policies, err := f.Policies(ctx, "", client.Page{})
		testrig.Check(t, err)
		for _, p := range policies.Items {
			_, err := f.DeletePolicy(ctx, p.Name, client.Options{})
			testrig.Check(t, err)
		}
		await.Within(t, patience, func() error {
			if err := f.DeleteHost(ctx, f.host); !client.Is(err, wire.NotFound) {
				return err
			}
			return nil
		})
	})
	return f
}

// agent starts qpacer agent, and returns once the server has its devices.
func (f *fleet) agent(flags ...string) *process {
	f.t.Helper()
	agent := start(f.t, root, append([]string{"qpacer", "agent", "--host", f.host, "--report-interval", "1s", "--log-format", "text"}, flags...)...)
	f.awaitAgent()
	return agent
}

func (f *fleet) awaitAgent() {
	f.t.Helper()
	await.Within(f.t, patience, func() error {
		device, err := f.Device(f.t.Context(), f.host, paced)
		if err == nil && (!device.Connected || device.Capabilities.RateLimit == nil) {
			err = fmt.Errorf("%s is not connected, or has not read its capabilities", f.host)
		}
		return err
	})
}

// qps waits until so many QPs match a selector and each passes the checks, and returns them.
func (f *fleet) qps(selector string, count int, checks ...func(wire.QP) error) (qps []wire.QP) {
	f.t.Helper()
	await.Within(f.t, patience, func() (err error) {
		qps, err = client.Collect(func(page client.Page) (wire.List[wire.QP], error) {
			return f.QPs(f.t.Context(), client.Filter{QPSelector: selector}, page)
		})
		if err != nil {
			return err
		}
		if len(qps) != count {
			return fmt.Errorf("%d QPs match %q, want %d", len(qps), selector, count)
		}
		for _, qp := range qps {
			for _, holds := range checks {
				if err := holds(qp); err != nil {
					return fmt.Errorf("QP %d (%s, %+v): %w", qp.QPN, qp.State, qp.Shaper, err)
				}
			}
		}
		return nil
	})
	return qps
}
