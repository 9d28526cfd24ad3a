package agent

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"qpacer/internal/budget"
	"qpacer/policy"
	"qpacer/rdma"
)

// glimpsedDevice counts the readings of its bytes. Once hangs is set, a reading lasts until released is closed.
type glimpsedDevice struct {
	steadyDevice
	name     string
	readings atomic.Int32
	hangs    atomic.Bool
	released chan struct{}
}

func (d *glimpsedDevice) Describe() rdma.Device {
	description := d.steadyDevice.Describe()
	description.Name = d.name
	return description
}

func (d *glimpsedDevice) Bytes(into []rdma.QPBytes) []rdma.QPBytes {
	d.readings.Add(1)
	if d.hangs.Load() {
		<-d.released
	}
	return d.steadyDevice.Bytes(into)
}

func TestADeviceThatHangsCostsTheOthersOneGlimpse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := &glimpsedDevice{steadyDevice: steadyDevice{qps: 2}, name: "a", released: make(chan struct{})}
		second := &glimpsedDevice{steadyDevice: steadyDevice{qps: 2}, name: "b"}
		a, err := New(Config{Host: "h", Source: rdma.Simulated, Devices: func(context.Context) []Device { return []Device{first, second} }})
		if err != nil {
			t.Fatal(err)
		}
		defer a.Stop()
		defer close(first.released)
		enforce(t, a, policy.ScopeDevice, "1Gbps")
		time.Sleep(budget.GlimpseEvery / 2) // on the test's own clock, to between two glimpses

		first.hangs.Store(true)
		first.readings.Store(0)
		second.readings.Store(0)
		time.Sleep(10 * budget.GlimpseEvery)
		if first.readings.Load() != 1 || second.readings.Load() != 9 {
			t.Errorf("the devices were read %d and %d times, want 1 and 9", first.readings.Load(), second.readings.Load())
		}
	})
}
