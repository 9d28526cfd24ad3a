package hostlink

import (
	"sync"

	"qpacer/internal/stream"
	"qpacer/store/record"
)

// reportedTraffic remembers the rates that this replica's own streams have reported. A plan for the whole fleet would
// otherwise read them all back, while the hosts' answers wait for the database. It is safe for concurrent use.
type reportedTraffic struct {
	mu sync.Mutex
	// byConnection has each stream's rates by device.
	byConnection map[string]map[string]stream.Traffic
}

func (r *reportedTraffic) remember(connection string, traffic []record.Blob) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byConnection[connection] == nil {
		r.byConnection[connection] = map[string]stream.Traffic{}
	}
	for _, blob := range traffic {
		r.byConnection[connection][blob.Name] = blob.Data
	}
}

func (r *reportedTraffic) forget(connection string, devices ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, device := range devices {
		delete(r.byConnection[connection], device)
	}
}

func (r *reportedTraffic) forgetAll(connection string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byConnection, connection)
}

// Traffic returns the rates that a stream last reported for a device, if this replica holds the stream.
func (s *Server) Traffic(connection, device string) (traffic stream.Traffic, known bool) {
	s.traffic.mu.Lock()
	defer s.traffic.mu.Unlock()
	traffic, known = s.traffic.byConnection[connection][device]
	return traffic, known
}
