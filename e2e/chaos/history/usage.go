package history

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	usageTolerance = 0.02
	// unsavedFor is how long before a host dies its agent may last have saved its totals, or after it boots
	// first have read them. It is many report intervals, for a busy machine.
	unsavedFor = 2 * time.Second
)

// Bytes is an amount for each tenant.
type Bytes map[string]float64

// Count is a QP's own count of the bytes that it has sent.
type Count struct {
	QPKey
	Tenant  string
	TxBytes uint64
}

// Usage follows what the devices have sent, and how much of that the servers must have counted. All of
// it must be, but for what dies with a host.
type Usage struct {
	// excused is the part of sent that may have died with a host.
	sent, excused Bytes
	// kept is what the servers had counted when the hosts last lost their state.
	kept Bytes
	// last is each QP's latest count, by a Count whose TxBytes is 0. It is nil until the first reading after a boot.
	last map[Count]uint64
	// recent are the values of sent over the last unsavedFor, and the one before.
	recent []sentAt
}

// sentAt is what the devices had sent by some time.
type sentAt struct {
	at   time.Duration
	sent Bytes
}

// Read takes in counts, which are no older than any before them.
func (u *Usage) Read(at time.Duration, counts []Count) {
	if u.sent == nil {
		u.sent = Bytes{}
		u.excused = Bytes{}
	}
	first := u.last == nil
	if first {
		u.last = map[Count]uint64{}
	}
	for _, count := range counts {
		key := Count{QPKey: count.QPKey, Tenant: count.Tenant}
		gained := count.TxBytes - u.last[key]
		if count.TxBytes < u.last[key] { // the number has been used again
			gained = count.TxBytes
		}
		u.last[key] = count.TxBytes
		// The devices send from before their agents start.
		u.sent[count.Tenant] += float64(gained)
		if first {
			u.excused[count.Tenant] += float64(gained)
		}
	}
	u.recent = append(u.recent, sentAt{at, maps.Clone(u.sent)})
	for len(u.recent) > 1 && u.recent[1].at <= at-unsavedFor {
		u.recent = u.recent[1:]
	}
}

// Rebooted says that the devices have died, and that their agents kept their state.
func (u *Usage) Rebooted() {
	if len(u.recent) > 0 {
		for tenant, sent := range u.sent {
			u.excused[tenant] += sent - u.recent[0].sent[tenant]
		}
	}
	u.last = nil
	u.recent = nil
}

// Forgot says that the hosts have lost their state too, when the servers had counted at least so much.
func (u *Usage) Forgot(counted Bytes) {
	for tenant, sent := range u.sent {
		u.excused[tenant] = sent - counted[tenant]
	}
	u.kept = maps.Clone(counted)
	u.last = nil
	u.recent = nil
}

// Restored says that the database has gone back to when it had counted at least so much. Hosts bring back
// the rest, unless they have lost their state since.
func (u *Usage) Restored(counted Bytes) {
	for tenant, kept := range u.kept {
		u.kept[tenant] = min(kept, counted[tenant])
		u.excused[tenant] += kept - u.kept[tenant]
	}
}

// Check compares what the servers have counted with what the devices have sent.
func (u *Usage) Check(counted Bytes) Result {
	result := Result{Check: Counted, Examined: len(u.sent)}
	var allSent, allCounted, allExcused float64
	for _, tenant := range slices.Sorted(maps.Keys(u.sent)) {
		most := u.sent[tenant]
		got := counted[tenant]
		least := most - u.excused[tenant]
		allSent += most
		allCounted += got
		allExcused += most - least
		if got < least*(1-usageTolerance) || got > most*(1+usageTolerance) {
			result.violated("tenant %s has %.0f bytes counted, and should have from %.0f to %.0f", tenant, got, least, most)
		}
	}
	result.Summary = fmt.Sprintf("%d tenants: %.2f%% of the devices' %.0f GB, of which %.2f%% may have died with the hosts",
		len(u.sent), 100*allCounted/allSent, allSent/1e9, 100*allExcused/allSent)
	return result
}
