package ingest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/stream"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

const (
	// slotsLowPercent of the shapers or table entries in use raises slots_low.
	slotsLowPercent = 90
	// ChangeMemory is how long capabilities_changed stays up.
	ChangeMemory = 24 * time.Hour
)

// watchedDevice follows one device's reports, and raises and clears its findings.
type watchedDevice struct {
	// Device may be shared with snapshots, unless changed is set.
	*record.Device
	// described is set once this stream has described the device.
	described bool
	// changed is set from a call of edit until the row has been handed over to be stored.
	changed bool
	accounts
	// roster is the stored one, and rosterBytes its encoded size. load is what it and the last table cost.
	roster      *stream.Roster
	rosterBytes int
	load        stream.Load
	// table is the stored one. Holding it lets the mirror find it in the decoder, and not decode it again.
	table *stream.QPTable
	// trafficBytes is the size of its last rates.
	trafficBytes int

	// sent is the transmit counter as of movedAt, and stillFor counts the samples with traffic since.
	sent     uint64
	movedAt  time.Time
	stillFor int

	// lifted are the QPs whose lifted limit could still hold them back.
	lifted []stream.QPGroup
	resets
}

// edit must be called before any change to the device's row. It copies a row that snapshots may share.
func (d *watchedDevice) edit() {
	if !d.changed {
		d.Device = new(*d.Device)
		d.changed = true
	}
}

// note raises a finding, or with no detail clears it. The list is shared with snapshots, so it is copied.
func (d *watchedDevice) note(code wire.FindingCode, now time.Time, detail string) {
	i := slices.IndexFunc(d.Findings, func(f wire.Finding) bool { return f.Code == code })
	staysClear := i < 0 && detail == ""
	staysRaised := i >= 0 && d.Findings[i].Detail == detail
	if staysClear || staysRaised {
		return
	}

	finding := wire.Finding{Code: code, Severity: code.Severity(), Since: now, Host: d.Host, Device: d.Name, Detail: detail}
	d.edit()
	d.Findings = slices.Clone(d.Findings)
	if i >= 0 {
		finding.Since = d.Findings[i].Since
		d.Findings = slices.Delete(d.Findings, i, i+1)
	}
	if detail != "" {
		d.Findings = append(d.Findings, finding)
	}
}

// describe takes in a description of the device, and raises a finding if its capabilities have changed.
func (d *watchedDevice) describe(description rdma.Device, source rdma.Source, now time.Time) {
	old := d.Description
	if description.Replaces(old) {
		d.ledger = rdma.Ledger{}
	}
	differs := !old.Equal(&description) && !sameJSON(old, description)
	if differs && d.Source != "" {
		if change := capabilityChange(old, description); change != "" {
			d.note(wire.CapabilitiesChanged, now, "") // so that it dates from this change
			d.note(wire.CapabilitiesChanged, now, change+". Check the policies that select it.")
		}
	}
	d.note(wire.DeviceMissing, now, "")
	d.described = true

	needsRepair := d.Missing || d.Unreadable != ""
	if differs || d.Source != source || needsRepair {
		d.edit()
		d.Description = description
		d.Source = source
		d.Missing = false
		d.Unreadable = ""
	}
}

func sameJSON[T any](a, b T) bool {
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return bytes.Equal(first, second)
}

// capabilityChange says what differs between two descriptions. Learning what was unknown is no change.
func capabilityChange(before, after rdma.Device) string {
	var changes []string
	if after.Replaces(before) {
		changes = append(changes, fmt.Sprintf("the card was replaced: node_guid was %s and is %s", before.NodeGUID, after.NodeGUID))
	}
	before.NodeGUID = after.NodeGUID
	was := fieldsOf(before.Over(after).Capabilities)
	is := fieldsOf(after.Over(before).Capabilities)
	for _, name := range slices.Sorted(maps.Keys(is)) {
		if !bytes.Equal(was[name], is[name]) {
			changes = append(changes, fmt.Sprintf("%s was %s and is %s", name, was[name], is[name]))
		}
	}
	return strings.Join(changes, "; ")
}

func fieldsOf(capabilities rdma.Capabilities) (fields map[string]json.RawMessage) {
	text, _ := json.Marshal(capabilities)
	_ = json.Unmarshal(text, &fields)
	return fields
}

// vanish marks the device as missing, and forgets what was reported of it.
func (d *watchedDevice) vanish(now time.Time) {
	d.load = stream.Load{}
	d.table = nil
	d.roster = nil
	d.rosterBytes = 0
	d.trafficBytes = 0
	d.restoring = false
	d.forgetStored()
	d.edit()
	d.Findings = nil
	d.Missing = true
	d.described = false
	d.note(wire.DeviceMissing, now, "the host's agent no longer finds this device. Delete it if it was removed on purpose.")
}

// inspect looks for trouble among the device's QPs.
func (d *watchedDevice) inspect(table *stream.QPTable, now time.Time) {
	d.watchLimits(table, now)
	var slotsLow string
	if limit := d.Description.Capabilities.RateLimit; limit != nil && limit.Slots != nil {
		kind := rules.TraitsOf(d.Description.Driver).Slots
		slots := int(*limit.Slots)
		used := fleet.SlotsUsed(d.Description.Driver, table)
		if used > 0 && used*100 >= kind.Usable(slots)*slotsLowPercent {
			slotsLow = fmt.Sprintf("%d of %d %s are in use. Once they run out, new limits are rejected.", used, slots, kind)
		}
	}
	d.note(wire.SlotsLow, now, slotsLow)
}
