package hostlink

import "time"

// fewHosts divides a change to a few hosts from a change to the fleet.
const fewHosts = 8

const (
	// quietGathering is the pause between batches while no request waits for hosts.
	quietGathering = 25 * time.Millisecond
	// While the fleet answers a change, a batcher looks every arrivalCheck whether answers still arrive,
	// for longestGathering at most.
	arrivalCheck     = 5 * time.Millisecond
	longestGathering = 40 * time.Millisecond
)

// gathering is what a batcher knows while it pauses between two batches.
type gathering struct {
	// lastBatch is the size of the batch before the pause, which has lasted for elapsed.
	lastBatch int
	elapsed   time.Duration
	// waiting counts the observations in the queue. stillArriving is false if none has joined them since the last look.
	waiting                  int
	hasUrgent, stillArriving bool
	// awaited is set while a request waits for hosts.
	awaited bool
}

// pause returns how long to wait before looking again. At 0 or less the next batch is due.
// Pausing makes batches larger, and one large transaction costs far less than many small ones.
func (g gathering) pause() time.Duration {
	if g.waiting >= maxBatchHosts/2 {
		return 0
	}
	if !g.awaited {
		return quietGathering - g.elapsed
	}

	// A request waits. It gains by a pause only while many hosts are answering at once.
	fleetIsAnswering := g.lastBatch >= fewHosts && g.stillArriving
	if fleetIsAnswering && !g.hasUrgent && g.elapsed < longestGathering {
		return arrivalCheck
	}
	return 0
}
