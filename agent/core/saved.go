package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"qpacer/internal/plumbing/uptime"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// What an agent cannot learn again from its devices, or while its servers are away, is saved in two parts, besides
// its totals.
// The intent must outlast a loss of power. The holdings need only outlast the agent, as QPs do not outlast
// the host. In both, a key never changes its meaning, and savedVersion rises if one must.
const savedVersion = 1

// savedIntent is the stored form of an intent, with who the agent is.
type savedIntent struct {
	Version int            `cbor:"1,keyasint"`
	Host    string         `cbor:"2,keyasint"`
	Agent   string         `cbor:"3,keyasint"`
	Streams int64          `cbor:"4,keyasint"`
	Push    stream.RawPush `cbor:"5,keyasint"`
	Clock   stream.Clock   `cbor:"6,keyasint"`
}

// savedHoldings is the stored form of what all QPs hold. It is good only within one boot.
type savedHoldings struct {
	Version int           `cbor:"1,keyasint"`
	Boot    string        `cbor:"2,keyasint"`
	Devices []savedDevice `cbor:"3,keyasint"`
}

// savedDevice is one device's part of savedHoldings.
type savedDevice struct {
	Description rdma.Device     `cbor:"1,keyasint"`
	Reset       *uptime.Instant `cbor:"2,keyasint,omitempty"`
	Groups      []savedGroup    `cbor:"3,keyasint,omitempty"`
}

// savedGroup is QPs with one holding. Numbers[i] has Births[i].
type savedGroup struct {
	Class       rdma.Class   `cbor:"1,keyasint"`
	Owner       rdma.Owner   `cbor:"2,keyasint"`
	State       rdma.QPState `cbor:"3,keyasint"`
	Limit       rdma.Limit   `cbor:"4,keyasint"`
	Policy      string       `cbor:"5,keyasint,omitempty"`
	Lifted      bool         `cbor:"6,keyasint,omitempty"`
	Application rdma.Limit   `cbor:"7,keyasint"`
	Certainty   certainty    `cbor:"8,keyasint,omitempty"`
	Highest     uint32       `cbor:"9,keyasint,omitempty"`
	Refused     rdma.Limit   `cbor:"10,keyasint"`
	Refusal     refusal      `cbor:"11,keyasint,omitempty"`
	Deferred    bool         `cbor:"12,keyasint,omitempty"`
	Strikes     uint8        `cbor:"13,keyasint,omitempty"`
	ReadBack    uint32       `cbor:"14,keyasint,omitempty"`
	Numbers     []uint32     `cbor:"15,keyasint"`
	Births      []uint64     `cbor:"16,keyasint"`
	Unanswered  string       `cbor:"17,keyasint,omitempty"`
	// Bucket is the pacer's bucket that they spend from, and BucketKbps the most that it may allow.
	Bucket     uint32 `cbor:"18,keyasint,omitempty"`
	BucketKbps uint32 `cbor:"19,keyasint,omitempty"`
}

// Revisions returns two numbers that grow when SaveIntent and SaveHoldings have something new.
func (h *Host) Revisions() (intent, holdings uint64) {
	holdings = h.dropped
	for _, devices := range [][]*device{h.devices, h.absent} {
		for _, d := range devices {
			holdings += d.revision
		}
	}
	return h.intent.revision, holdings
}

// SaveIntent returns who the agent is, and what the servers have asked of it.
func (h *Host) SaveIntent(now uptime.Instant) []byte {
	return stream.Encode(savedIntent{savedVersion, h.config.Host, h.config.Agent, h.streams, h.intent.whole(), h.intent.clock.Advanced(now)})
}

// SaveHoldings returns what the QPs hold, or may. It must be stored before the commands that Decide has
// returned are made, or a successor could take their limits for the applications' own.
func (h *Host) SaveHoldings(now uptime.Instant) []byte {
	saved := savedHoldings{Version: savedVersion, Boot: now.Boot}
	for _, d := range slices.Concat(h.devices, h.absent) {
		saved.Devices = append(saved.Devices, savedDevice{*d.description, d.reset, d.qps.savedGroups()})
	}
	return stream.Encode(saved)
}

func (l qpList) savedGroups() (groups []savedGroup) {
	// likeness is all that the QPs of one saved group have in common.
	type likeness struct {
		condition
		identity identity
		readBack uint32
	}
	index := map[likeness]int{}
	for _, q := range l {
		if q.holding == (holding{}) && q.readBack == 0 {
			continue
		}
		like := likeness{q.condition, *q.identity, q.readBack}
		at, known := index[like]
		if !known {
			at = len(groups)
			index[like] = at
			groups = append(groups, q.savedGroup())
		}
		groups[at].Numbers = append(groups[at].Numbers, q.qpn)
		groups[at].Births = append(groups[at].Births, q.birth)
	}
	return groups
}

// savedGroup returns an empty group for the QPs that are like this one.
func (q *qp) savedGroup() savedGroup {
	return savedGroup{
		Class: q.identity.Class, Owner: q.identity.Owner, State: q.state,
		Limit: q.Limit, Policy: q.Policy, Lifted: q.Lifted, Application: q.Application,
		Certainty: q.certainty, Highest: q.highest, Unanswered: q.unansweredPolicy(),
		Refused: q.refused, Refusal: q.refusal,
		Deferred: q.deferred, Strikes: q.strikes, ReadBack: q.readBack,
		Bucket: cmp.Or(q.sharing.Shaper, q.place.Shaper), BucketKbps: max(q.sharing.RateKbps, q.sharingHighest),
	}
}

var errLaterRelease = errors.New("a later release wrote it")

// RestoreIntent gives a new host its predecessor's policies.
func (h *Host) RestoreIntent(now uptime.Instant, data []byte) error {
	saved, err := stream.Decode[savedIntent](data)
	switch {
	case err != nil:
		return err
	case saved.Version != savedVersion:
		return errLaterRelease
	case saved.Host != h.config.Host:
		return fmt.Errorf("it belongs to host %.80q", saved.Host)
	}
	policies, err := h.policiesOf(&saved.Push)
	if err != nil {
		return err
	}
	// Another boot may be another machine, made from an image of this one. That must show as a second agent.
	if saved.Clock.At.Boot == now.Boot {
		h.config.Agent = saved.Agent
		h.streams = saved.Streams
	}
	h.intent.clock = saved.Clock
	h.apply(now, &saved.Push.Push, policies)
	return nil
}

// RestoreHoldings gives a new host what its predecessor knew of the QPs, after RestoreIntent. It vouches
// for none of that until a listing shows that they are the same QPs.
func (h *Host) RestoreHoldings(now uptime.Instant, data []byte) error {
	saved, err := stream.Decode[savedHoldings](data)
	switch {
	case err != nil:
		return err
	case saved.Version != savedVersion:
		return errLaterRelease
	case saved.Boot != now.Boot:
		return nil
	}
	var descriptions []rdma.Device
	for _, device := range saved.Devices {
		descriptions = append(descriptions, device.Description)
		if slices.ContainsFunc(device.Groups, savedGroup.damaged) {
			return errors.New("a QP's record is damaged")
		}
	}
	h.Discovered(now, descriptions)
	for _, device := range saved.Devices {
		h.device(device.Description.Name).restore(device)
	}
	return nil
}

// DoubtHoldings says that those just restored were out of date, so that each limit is set again.
func (h *Host) DoubtHoldings() {
	for _, d := range h.devices {
		for _, q := range d.qps {
			q.doubt(0)
			q.readBack = unknownReadBack
		}
	}
}

func (g savedGroup) damaged() bool {
	outOfRange := g.Certainty > wipedUnsure || g.Refusal > notPaceable || g.Strikes > maxStrikes
	labelsMalformed := g.Class.Labels.Labels().Set() != g.Class.Labels
	return len(g.Numbers) != len(g.Births) || outOfRange || labelsMalformed
}

func (d *device) restore(saved savedDevice) {
	d.reset = saved.Reset
	d.slots.contended = true
	for _, g := range saved.Groups {
		like := qp{readBack: g.ReadBack, identity: &identity{g.Class, g.Owner}, pid: g.Owner.PID, condition: condition{
			resolution: d.resolver.Resolve(g.Class), state: g.State,
			holding: holding{
				Holding:   rules.Holding{Setting: rules.Setting{Limit: g.Limit, Policy: g.Policy, Lifted: g.Lifted}, Application: g.Application},
				certainty: g.Certainty, highest: g.Highest, refused: g.Refused, refusal: g.Refusal, deferred: g.Deferred, strikes: g.Strikes,
			},
		}}
		like.leaveUnanswered(g.Unanswered)
		// A pacer goes on by itself while no agent runs, and may have ended the limit.
		if !like.traits().SharesOwnersLimit() {
			like.doubt(0)
		}
		if g.Class.Pacer {
			like.sharing = rdma.Sharing{Shaper: g.Bucket}
			like.doubtSharing(g.BucketKbps)
		}
		for i, qpn := range g.Numbers {
			q := new(like)
			q.qpn = qpn
			q.birth = g.Births[i]
			d.counter.arrive(q)
			d.qps = append(d.qps, q)
			d.moveSlot(q, rdma.Limit{}, q.slot())
		}
	}
	d.qps.sort()
}
