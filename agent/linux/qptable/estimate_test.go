package linux

import (
	"math"
	"testing"
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

var epoch = time.Unix(1_000_000, 0)

func TestOdometer(t *testing.T) {
	at := func(state rdma.QPState, send, receive uint32) kernel.Reading {
		return kernel.Reading{State: state, SendPSN: send, ReceivePSN: receive}
	}
	for name, c := range map[string]struct {
		readings []kernel.Reading
		want     duplex
	}{
		"both ways":           {[]kernel.Reading{at(rdma.RTS, 500, 900), at(rdma.RTS, 600, 905)}, duplex{100, 5}},
		"a wrap":              {[]kernel.Reading{at(rdma.RTS, kernel.PSNs-10, 0), at(rdma.RTS, 20, 0)}, duplex{30, 0}},
		"a retransmission":    {[]kernel.Reading{at(rdma.RTS, 500, 0), at(rdma.RTS, 480, 0), at(rdma.RTS, 510, 0)}, duplex{10, 0}},
		"the owner's numbers": {[]kernel.Reading{at(rdma.Init, 0, 0), at(rdma.RTR, 0, 7000), at(rdma.RTS, 9000, 7003)}, duplex{0, 3}},
		"a reset":             {[]kernel.Reading{at(rdma.RTS, 9e6, 9e6), at(rdma.Reset, 0, 0), at(rdma.RTS, 5e6, 5e6)}, duplex{}},
	} {
		var o odometer
		for i, reading := range c.readings {
			o.read(reading, epoch.Add(time.Duration(i)*time.Second))
		}
		if o.packets != c.want {
			t.Errorf("%s: got %v, want %v", name, o.packets, c.want)
		}
	}
}

// At 400 Gbps the numbers wrap every 1.4 s, and a report comes every ten.
func TestAFastQPIsReadBeforeItWraps(t *testing.T) {
	for pace, wantReadings := range map[float64]int{12e6: 25, 1e5: 0} {
		var o odometer
		read := func(elapsed time.Duration) {
			o.read(sending(0, uint32(pace*elapsed.Seconds())%kernel.PSNs), epoch.Add(elapsed))
		}
		read(0)
		read(time.Second)
		readings := 0
		for elapsed := time.Second; elapsed <= 11*time.Second; elapsed += pollInterval {
			if o.due(epoch.Add(elapsed)) {
				read(elapsed)
				readings++
			}
		}
		read(11 * time.Second)
		if o.packets.tx != 11*pace || readings != wantReadings {
			t.Errorf("at %g a second: counted %g in %d readings", pace, o.packets.tx, readings)
		}
	}
}

func TestPacketSizes(t *testing.T) {
	const full = 4096 + headerBytes
	for name, c := range map[string]struct {
		packets, carried duplex
		wantTx           float64
	}{
		"no byte counter":             {duplex{1000, 0}, duplex{}, full},
		"full packets":                {duplex{1000, 0}, duplex{1000 * full, 62}, full},
		"traffic that no QP explains": {duplex{1000, 0}, duplex{9000 * full, 0}, full},
		"small messages":              {duplex{1000, 0}, duplex{1000 * 138, 0}, 138},
		"small out and large in":      {duplex{1000, 1000}, duplex{1000 * 138, 1000 * full}, 138},
		"a reader":                    {duplex{1000, 0}, duplex{4 * 74, 1000 * full}, full},
		"a counter that was reset":    {duplex{1000, 0}, duplex{-5000, -5000}, full},
	} {
		var s sizer
		start := duplex{1e9, 1e9}
		s.size(duplex{}, start, 4096, epoch)
		if got := s.size(c.packets, start.plus(c.carried), 4096, epoch.Add(10*time.Second)); math.Abs(got.tx-c.wantTx) > 0.01 {
			t.Errorf("%s: got %g bytes, want %g", name, got.tx, c.wantTx)
		}
	}
}

func TestAShortLookKeepsTheLastSize(t *testing.T) {
	var s sizer
	s.size(duplex{}, duplex{}, 4096, epoch)
	s.size(duplex{tx: 1000}, duplex{tx: 200_000}, 4096, epoch.Add(10*time.Second))
	// The counter has not been refreshed since.
	if got := s.size(duplex{tx: 50}, duplex{tx: 200_000}, 4096, epoch.Add(10500*time.Millisecond)); math.Round(got.tx) != 200 {
		t.Errorf("got %g bytes, want 200", got.tx)
	}
}

func TestPathMTU(t *testing.T) {
	for interfaceMTU, want := range map[int]int{1500: 1024, 4191: 2048, 4192: 4096, 9000: 4096, 68: 256} {
		if got := pathMTU(interfaceMTU); got != want {
			t.Errorf("%d: got %d, want %d", interfaceMTU, got, want)
		}
	}
}
