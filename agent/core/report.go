package core

import (
	"hash/maphash"
	"slices"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// Reporter remembers what one stream has been told, so that it is told only what changes. The zero
// Reporter is for a new stream, and ends the use of earlier ones.
type Reporter struct {
	greeted bool
	digest  string
	lapsed  stream.Lapse
	budgets []*budget.Terms
	// bid is the last one sent, and sharings the host's count of them when it was last compared.
	bid      budget.Bid
	sharings uint64
	totals   *stream.Totals
	// ended is the count of ended lines when it was last told of them.
	ended   int
	devices map[string]*toldDevice
}

// toldDevice is what a stream was last told of one device.
type toldDevice struct {
	device                   *device
	description              *rdma.Device
	counterNames             rdma.CounterNames
	revision, rosterRevision uint64
	tableHash, rosterHash    uint64
	// groups is how many the last QPTable had.
	groups int
}

var hashSeed = maphash.MakeSeed()

// Next returns what the stream has yet to be told, or nil. Call it after Decide. A host that has not
// settled acknowledges nothing, so that a digest always comes with the results of its own policies.
func (r *Reporter) Next(h *Host) *stream.Report {
	report := &stream.Report{Changes: r.holdingChanges(h), Totals: r.newTotals(&h.totals)}
	report.SameBid = r.sharings == h.sharings || r.bid.Resembles(&h.bid)
	r.sharings = h.sharings
	if !report.SameBid {
		report.Bid = h.bid
		r.bid = h.bid
	}
	var lapsed stream.Lapse
	if h.Settled() && !slices.ContainsFunc(h.devices, (*device).hidesQPs) {
		report.Digest = h.intent.acknowledged()
		if !h.intent.lapse.IsZero() {
			lapsed = stream.Lapse{Digest: h.intent.digest, At: h.intent.lapse}
			report.Lapsed = &lapsed
		}
	}
	if !r.greeted {
		h.streams++
		h.intent.revision++
		report.Hello = &stream.Hello{Agent: h.config.Agent, Attempt: h.streams, Level: rules.CurrentLevel, Source: h.config.Source, Labels: h.config.Labels}
		r.devices = map[string]*toldDevice{}
	}
	for _, d := range h.devices {
		if news := r.news(d); news.Description != nil || news.QPs != nil || news.Sample != nil {
			report.Devices = append(report.Devices, news)
		}
	}
	for name := range r.devices {
		if h.device(name) == nil {
			report.Gone = append(report.Gone, name)
			delete(r.devices, name)
		}
	}
	sameSet := r.digest == report.Digest && r.lapsed == lapsed && report.Changes == nil
	noReadings := report.Totals == nil && report.Devices == nil && report.Gone == nil
	if sameSet && noReadings && report.SameBid {
		return nil
	}
	r.lapsed = lapsed
	r.greeted = true
	r.digest = report.Digest
	return report
}

// holdingChanges returns how the host's policies and budgets have changed since the stream was last told, or nil.
func (r *Reporter) holdingChanges(h *Host) *stream.HoldingChanges {
	var changes stream.HoldingChanges
	gone, come := h.intent.takeNames(!r.greeted)
	changes.Policies = stream.ChangeBetween(gone, come, func(name string) string { return name })
	changes.Shapes = stream.ChangeBetween(r.budgets, h.bidBudgets, stream.ShapeEntry)
	r.budgets = h.bidBudgets
	if r.greeted && changes == (stream.HoldingChanges{}) {
		return nil
	}
	return &changes
}

// hidesQPs reports whether a policy may have QPs on the device that the agent does not know of.
func (d *device) hidesQPs() bool {
	return d.enforces && d.listings.blind() && len(d.resolver.Policies()) > 0
}

// news returns what the stream has yet to be told of one device. Tables are hashed, as a new revision often changes
// nothing in them.
func (r *Reporter) news(d *device) stream.DeviceReport {
	news := stream.DeviceReport{Name: d.description.Name, Sample: d.sampler.unsent}
	d.sampler.unsent = nil
	told := r.devices[news.Name]
	if told == nil {
		told = &toldDevice{}
		r.devices[news.Name] = told
	}
	if sample := news.Sample; sample != nil && sample.Names != nil {
		if told.counterNames == *sample.Names {
			sample.Names = nil
		} else {
			told.counterNames = *sample.Names
		}
	}
	if told.device == d && told.revision == d.revision {
		return news
	}
	if told.description == nil || !told.description.Equal(d.description) {
		news.Description = d.description
	}
	if told.device != d || told.rosterRevision != d.rosterRevision {
		roster := stream.Encode(d.qps.roster(d.resolver))
		hash := maphash.Bytes(hashSeed, roster)
		if told.device == nil || hash != told.rosterHash {
			told.rosterHash = hash
			news.Roster = roster
		}
	}
	folded := qpTableOf(d, told.groups)
	told.groups = len(folded.Groups)
	table := folded.Encode()
	hash := maphash.Bytes(hashSeed, table)
	if news.Roster != nil || hash != told.tableHash {
		told.tableHash = hash
		news.QPs = table
	}
	told.device = d
	told.description = d.description
	told.revision = d.revision
	told.rosterRevision = d.rosterRevision
	return news
}
