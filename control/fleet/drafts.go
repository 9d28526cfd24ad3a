package fleet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/store/record"
)

// draft is a host while changes are applied to it.
type draft struct {
	Host
	// reselect is set once anything has changed that selectors see.
	reselect bool
	// recount is set once some of the host's QPs have changed.
	recount bool
}

// drafts are the hosts that one delta changes, by name.
type drafts struct {
	base  *Snapshot
	hosts map[string]*draft
}

// host returns a host's draft, which begins as a copy of the host in the base snapshot.
func (d drafts) host(name string) *draft {
	if begun := d.hosts[name]; begun != nil {
		return begun
	}

	var h *draft
	if old := d.base.Host(name); old != nil {
		h = &draft{Host: *old}
		h.Devices = slices.Clone(old.Devices)
	} else {
		h = &draft{Host: Host{bid: noBid, PolicySet: noPolicies}, reselect: true}
	}
	d.hosts[name] = h
	return h
}

// device returns a device that the caller may change. It is a copy, or a new device if the host has none of that name.
func (h *draft) device(name string) *Device {
	i, found := find(h.Devices, name, deviceName)
	if !found {
		h.Devices = slices.Insert(h.Devices, i, &Device{Device: &record.Device{}, Table: &stream.QPTable{}})
	}
	h.Devices[i] = new(*h.Devices[i])
	return h.Devices[i]
}

func (d drafts) setDevices(rows []record.Device) {
	previous := &record.Device{}
	for _, row := range rows {
		h := d.host(row.Host)
		row = checkDevice(row)
		row.Host = cmp.Or(h.Name, row.Host) // the same text, in the host's own memory
		shareMemory(previous, &row)
		h.device(row.Name).Device = &row
		h.reselect = true
		previous = &row
	}
}

func (d drafts) setTables(blobs []record.Blob, decoder *stream.Decoder) {
	for _, blob := range blobs {
		h := d.host(blob.Host)
		h.recount = true
		device := h.device(blob.Name)
		table, err := decoder.Table(blob.Data)
		device.Table = table
		device.unreadableTable = ""
		if err != nil {
			device.Table = &stream.QPTable{}
			device.unreadableTable = fmt.Sprintf("qps: %.200s", err)
		}
	}
}

func (d drafts) setRosters(blobs []record.Blob, decoder *stream.Decoder) {
	for _, blob := range blobs {
		device := d.host(blob.Host).device(blob.Name)
		roster, err := decoder.Roster(blob.Data)
		device.roster = roster
		device.unreadableRoster = ""
		if err != nil {
			device.roster = nil
			device.unreadableRoster = fmt.Sprintf("roster: %.200s", err)
		}
	}
}

// finish works out those of the host's derived fields that its changes bear on.
func (h *draft) finish(selection func() *selection, resolver func() *rules.Resolver) {
	if h.reselect {
		h.derive(selection())
	}
	wasExcused := h.excused
	h.assess()
	if h.reselect || h.recount || h.excused != wasExcused {
		h.count(resolver)
	}
}

// shareMemory makes a row point to another's values where they are equal, as most are among like cards. The
// assignments change no content. They let the row's own copies be collected.
func shareMemory(other, row *record.Device) {
	theirs := &other.Description
	ours := &row.Description
	sameCard := ours.Driver == theirs.Driver && ours.Model == theirs.Model && ours.Firmware == theirs.Firmware
	if sameCard && row.Source == other.Source && sameCapabilities(&ours.Capabilities, &theirs.Capabilities) {
		ours.Driver = theirs.Driver
		ours.Model = theirs.Model
		ours.Firmware = theirs.Firmware
		ours.Capabilities = theirs.Capabilities
		row.Source = other.Source
	}

	if ours.Name == row.Name {
		ours.Name = row.Name
	}
	if len(ours.Labels) == 0 {
		ours.Labels = nil
	}
}

// setRow takes in the host's own row.
func (h *draft) setRow(row record.Host, now time.Time) {
	// The generation moves with every change to the operator's labels.
	relabelled := row.Generation != h.Generation || !maps.Equal(row.OwnLabels, h.OwnLabels)
	h.reselect = h.reselect || relabelled || row.Level != h.Level

	// A row has no bid if the host has never reported, or if it is a copy of a row whose bid is decoded already.
	if row.Bid != nil {
		h.setBid(row.Bid, row.Shapes)
	}
	row.Bid = nil
	h.Host.Host = row
	h.readAt = now
	h.compareDigests()
}

// setAnswer takes in the part of the host's row that has changed.
func (h *draft) setAnswer(answer record.Answer) {
	if answer.Shapes != h.Shapes && h.unreadableBid == "" {
		h.setShapes(answer.Shapes)
	}
	h.Shapes = answer.Shapes
	h.MayHold = answer.MayHold
	h.Digest = answer.Digest
	h.Confirmation = answer.Confirmation
	h.Unreadable = cmp.Or(h.Unreadable, answer.Unreadable)
	h.compareDigests()
}

// setBid takes in a row's bid and shapes, while the host still has its earlier row.
func (h *draft) setBid(encoded []byte, shapeList *stream.List) {
	hash := sha256.Sum256(encoded)
	if isDecoded := hash == h.bidHash && h.unreadableBid == ""; isDecoded {
		if shapeList != h.Shapes {
			h.setShapes(shapeList)
		}
		return
	}

	h.bidHash = hash
	bid, err := stream.DecodeBid(encoded)
	// A bid that was stored with its own shapes has no list.
	if err == nil && shapeList != nil {
		bid.Shapes, err = shapeList.Shapes()
	}
	h.keepBid(bid, err)
}

// setShapes gives the host a copy of its bid with other shapes.
func (h *draft) setShapes(shapeList *stream.List) {
	bid := new(*h.bid)
	var err error
	bid.Shapes, err = shapeList.Shapes()
	h.keepBid(bid, err)
}

// keepBid gives the host a bid, or none if that could not be read.
func (h *draft) keepBid(bid *budget.Bid, err error) {
	h.bid = bid
	h.unreadableBid = ""
	if err != nil {
		h.bid = noBid
		h.unreadableBid = fmt.Sprintf("budgets: %.200s", err)
	}
}

// asksAlike reports whether a host differs from an earlier one only in things that move no grant.
func (h *Host) asksAlike(old *Host) bool {
	sameStanding := h.presence() == old.presence() && h.bidIsFresh() == old.bidIsFresh() && h.Unheard == old.Unheard && h.excused == old.excused
	return sameStanding && h.Shapes == old.Shapes && (h.bid == old.bid || h.bid.AsksAlike(old.bid))
}

// purge drops the hosts and devices that are not among those that remain.
func (d drafts) purge(hosts []*Host, remaining []record.DeviceKey) []*Host {
	exists := make(map[record.DeviceKey]bool, len(remaining))
	for _, key := range remaining {
		exists[key] = true
	}
	hosts = slices.DeleteFunc(hosts, func(h *Host) bool { return !exists[record.DeviceKey{Host: h.Name}] })

	gone := func(device *Device) bool { return !exists[device.DeviceKey] }
	for _, h := range hosts {
		if slices.ContainsFunc(h.Devices, gone) {
			edit := d.host(h.Name)
			edit.Devices = slices.DeleteFunc(edit.Devices, gone)
			edit.reselect = true
		}
	}
	return hosts
}
