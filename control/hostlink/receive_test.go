package hostlink

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"

	"qpacer/internal/stream"
	"qpacer/internal/stream/streamtest"
	"qpacer/rdma"
)

// oneMessage is a link that has one message to be received.
type oneMessage struct {
	Link
	data []byte
}

func (l oneMessage) Receive() (io.Reader, error) { return bytes.NewReader(l.data), nil }

// greetingOfSize returns an encoded greeting, whose QPs are padding that brings it to the given size.
func greetingOfSize(size int) []byte {
	report := streamtest.Greeting("agent")
	report.Devices[0].QPs = make([]byte, size)
	excess := len(stream.Encode(report)) - size
	report.Devices[0].QPs = report.Devices[0].QPs[excess:]
	return stream.Encode(report)
}

func TestOnlyAMessagePastTheLimitIsCutToItsOutline(t *testing.T) {
	const limit = stream.MaxReportBytes
	for _, size := range []int{chunkBytes - 1, chunkBytes, chunkBytes + 1, limit, limit + 1, limit + chunkBytes + 1} {
		received, err := receiveReport(oneMessage{data: greetingOfSize(size)})
		if err != nil {
			t.Fatalf("%d bytes: %v", size, err)
		}

		wantOutline := size > limit
		if errors.Is(received.tooLarge, stream.ErrTooLarge) != wantOutline {
			t.Errorf("%d bytes are too large: %v", size, received.tooLarge)
		}
		if hasQPs := len(received.Devices[0].QPs) > 0; hasQPs == wantOutline {
			t.Errorf("%d bytes kept their QPs: %t", size, hasQPs)
		}
		if received.Hello.Agent != "agent" {
			t.Errorf("%d bytes came with the hello %+v", size, received.Hello)
		}
	}
}

// BenchmarkReceiveReport reads one interval's samples from a host that has eight devices of 125 QPs.
func BenchmarkReceiveReport(b *testing.B) {
	var traffic stream.Traffic
	for qpn := range uint32(125) {
		traffic = traffic.Append(qpn, rdma.Gbps, rdma.Gbps)
	}
	var report stream.Report
	for i := range 8 {
		report.Devices = append(report.Devices, stream.DeviceReport{Name: fmt.Sprint("d", i), Sample: &stream.Sample{Traffic: traffic}})
	}

	link := oneMessage{data: stream.Encode(report)}
	for b.Loop() {
		if _, err := receiveReport(link); err != nil {
			b.Fatal(err)
		}
	}
}
