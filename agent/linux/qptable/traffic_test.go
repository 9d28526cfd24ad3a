package qptable

import (
	"math"
	"testing"
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/rdma"
)

var epoch = time.Unix(1_000_000, 0)

func TestPacketMeter(t *testing.T) {
	at := func(state rdma.QPState, send, receive uint32) kernel.Reading {
		return kernel.Reading{State: state, SendPSN: send, ReceivePSN: receive}
	}
	for name, c := range map[string]struct {
		readings []kernel.Reading
		want     Duplex
	}{
		"both ways":           {[]kernel.Reading{at(rdma.RTS, 500, 900), at(rdma.RTS, 600, 905)}, Duplex{100, 5}},
		"a wrap":              {[]kernel.Reading{at(rdma.RTS, kernel.PSNs-10, 0), at(rdma.RTS, 20, 0)}, Duplex{30, 0}},
		"a retransmission":    {[]kernel.Reading{at(rdma.RTS, 500, 0), at(rdma.RTS, 480, 0), at(rdma.RTS, 510, 0)}, Duplex{10, 0}},
		"the owner's numbers": {[]kernel.Reading{at(rdma.Init, 0, 0), at(rdma.RTR, 0, 7000), at(rdma.RTS, 9000, 7003)}, Duplex{0, 3}},
		"a reset":             {[]kernel.Reading{at(rdma.RTS, 9e6, 9e6), at(rdma.Reset, 0, 0), at(rdma.RTS, 5e6, 5e6)}, Duplex{}},
	} {
		var o packetMeter
		for i, reading := range c.readings {
			o.read(reading, epoch.Add(time.Duration(i)*time.Second))
		}
		if o.unsized != c.want {
			t.Errorf("%s: got %v, want %v", name, o.unsized, c.want)
		}
	}
}

// At 400 Gbps the numbers wrap every 1.4 s, and a report comes every ten.
func TestAFastQPIsReadBeforeItWraps(t *testing.T) {
	for pace, wantReadings := range map[float64]int{12e6: 25, 1e5: 0} {
		var o packetMeter
		read := func(elapsed time.Duration) {
			o.read(sending(0, uint32(pace*elapsed.Seconds())%kernel.PSNs), epoch.Add(elapsed))
		}
		read(0)
		read(time.Second)
		readings := 0
		for elapsed := time.Second; elapsed <= 11*time.Second; elapsed += 200 * time.Millisecond {
			if o.mayWrap(epoch.Add(elapsed)) {
				read(elapsed)
				readings++
			}
		}
		read(11 * time.Second)
		if o.unsized.Tx != 11*pace || readings != wantReadings {
			t.Errorf("at %g a second: counted %g in %d readings", pace, o.unsized.Tx, readings)
		}
	}
}

func TestPacketSizes(t *testing.T) {
	const full = 4096 + headerBytes
	for name, c := range map[string]struct {
		packets, carried Duplex
		wantTx           float64
	}{
		"no byte counter":             {Duplex{1000, 0}, Duplex{}, full},
		"full packets":                {Duplex{1000, 0}, Duplex{1000 * full, 62}, full},
		"traffic that no QP explains": {Duplex{1000, 0}, Duplex{9000 * full, 0}, full},
		"small messages":              {Duplex{1000, 0}, Duplex{1000 * 138, 0}, 138},
		"small out and large in":      {Duplex{1000, 1000}, Duplex{1000 * 138, 1000 * full}, 138},
		"a reader":                    {Duplex{1000, 0}, Duplex{4 * 74, 1000 * full}, full},
		"a counter that was reset":    {Duplex{1000, 0}, Duplex{-5000, -5000}, full},
	} {
		var s sizer
		start := Duplex{1e9, 1e9}
		s.size(Duplex{}, start, 4096, epoch)
		if got := s.size(c.packets, start.plus(c.carried), 4096, epoch.Add(10*time.Second)); math.Abs(got.Tx-c.wantTx) > 0.01 {
			t.Errorf("%s: got %g bytes, want %g", name, got.Tx, c.wantTx)
		}
	}
}

func TestAShortLookKeepsTheLastSize(t *testing.T) {
	var s sizer
	s.size(Duplex{}, Duplex{}, 4096, epoch)
	s.size(Duplex{Tx: 1000}, Duplex{Tx: 200_000}, 4096, epoch.Add(10*time.Second))
	// The counter has not been refreshed since.
	if got := s.size(Duplex{Tx: 50}, Duplex{Tx: 200_000}, 4096, epoch.Add(10500*time.Millisecond)); math.Round(got.Tx) != 200 {
		t.Errorf("got %g bytes, want 200", got.Tx)
	}
}

func TestPathMTU(t *testing.T) {
	for interfaceMTU, want := range map[int]int{1500: 1024, 4191: 2048, 4192: 4096, 9000: 4096, 68: 256} {
		if got := PathMTU(interfaceMTU); got != want {
			t.Errorf("%d: got %d, want %d", interfaceMTU, got, want)
		}
	}
}
