package fleet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/stream"
	"qpacer/store/record"
)

// Decoder reads the stored parts of a device's QPs.
type Decoder interface {
	Table(record.Blob) (*stream.QPTable, error)
	Roster(record.Blob) (*stream.Roster, error)
}

// Plain is the Decoder that remembers nothing.
type Plain struct{}

// Table decodes a table.
func (Plain) Table(blob record.Blob) (*stream.QPTable, error) { return stream.DecodeQPTable(blob.Data) }

// Roster decodes a roster.
func (Plain) Roster(blob record.Blob) (*stream.Roster, error) { return stream.DecodeRoster(blob.Data) }

// Apply returns the snapshot that follows from some changes. A row that cannot be read is marked so, and costs only itself.
func (s *Snapshot) Apply(delta *record.Delta, decode Decoder) *Snapshot {
	next := *s
	if delta.Policies != nil {
		next = *s.withPolicies(s.policyChanges(delta.Policies, delta.Now))
	}
	if delta.Tokens != nil {
		next.setTokens(delta.Tokens)
	}
	next.setGrantRecords(delta)
	next.Position = delta.Position
	if len(delta.Hosts) > 0 || delta.Remaining != nil {
		next.setHosts(delta, decode)
	}
	return &next
}

func (s *Snapshot) policyChanges(rows []record.Policy, now time.Time) (written []*Policy, deleted []string) {
	for _, row := range rows {
		if old := s.Policy(row.Name); row.Form == nil || old != nil && old.Revision == row.Revision {
			continue
		}
		compiled, err := record.DecodePolicy(row.Name, row.Form, row.Revision)
		p := newPolicy(compiled)
		p.readAt = now
		if err != nil {
			p.Unreadable = fmt.Sprintf("%.200s", err)
		}
		written = append(written, p)
	}
	for _, p := range s.Policies {
		if _, found := find(rows, p.Name, func(row record.Policy) string { return row.Name }); !found {
			deleted = append(deleted, p.Name)
		}
	}
	return written, deleted
}

func (s *Snapshot) setGrantRecords(delta *record.Delta) {
	if delta.Remaining != nil {
		s.grantRecords = nil
	}
	rows := make(map[string]*budget.GrantRecord, len(delta.GrantRecords))
	for _, row := range delta.GrantRecords {
		rows[row.Host] = row.GrantRecord
	}
	s.grantRecords = s.WithGrantRecords(rows).grantRecords
}

func (s *Snapshot) setTokens(tokens []record.Token) {
	s.Tokens, s.bySecret = tokens, make(map[[sha256.Size]byte]*record.Token, len(tokens))
	for i := range tokens {
		if secret := tokens[i].SHA256; len(secret) == sha256.Size {
			s.bySecret[[sha256.Size]byte(secret)] = &tokens[i]
		}
	}
}

// draft is a host while changes are applied to it.
type draft struct {
	Host
	// reselect is set once anything has changed that selectors see, and recount once some QPs have.
	reselect, recount bool
}

type drafts struct {
	base  *Snapshot
	hosts map[string]*draft
}

func (d drafts) host(name string) *draft {
	if d.hosts[name] == nil {
		d.hosts[name] = &draft{Host: Host{bid: noBid}, reselect: true}
		if old := d.base.Host(name); old != nil {
			d.hosts[name] = &draft{Host: *old}
			d.hosts[name].Devices = slices.Clone(old.Devices)
		}
	}
	return d.hosts[name]
}

// device returns a copy of a device that may be changed.
func (h *draft) device(name string) *Device {
	i, found := find(h.Devices, name, deviceName)
	if !found {
		h.Devices = slices.Insert(h.Devices, i, &Device{Device: &record.Device{}, Table: &stream.QPTable{}})
	}
	h.Devices[i] = new(*h.Devices[i])
	return h.Devices[i]
}

func (s *Snapshot) setHosts(delta *record.Delta, decode Decoder) {
	edits := drafts{s, make(map[string]*draft, len(delta.Hosts))}
	lists := map[string]nameList{}
	for _, row := range delta.Hosts {
		edits.host(row.Name).setRow(row, delta.Now, lists)
	}
	last := &record.Device{}
	for _, row := range delta.Devices {
		h := edits.host(row.Host)
		row = checkDevice(row)
		row.Host = cmp.Or(h.Name, row.Host)
		shareWith(last, &row)
		last = &row
		h.device(row.Name).Device = last
		h.reselect = true
	}
	for _, blob := range delta.QPs {
		h := edits.host(blob.Host)
		d := h.device(blob.Name)
		table, err := decode.Table(blob)
		d.Table = table
		d.unreadableTable = ""
		h.recount = true
		if err != nil {
			d.Table = &stream.QPTable{}
			d.unreadableTable = fmt.Sprintf("qps: %.200s", err)
		}
	}
	for _, blob := range delta.Rosters {
		d := edits.host(blob.Host).device(blob.Name)
		roster, err := decode.Roster(blob)
		d.roster = roster
		d.unreadableRoster = ""
		if err != nil {
			d.roster = nil
			d.unreadableRoster = fmt.Sprintf("roster: %.200s", err)
		}
	}
	hosts := slices.Clone(s.Hosts)
	if delta.Remaining != nil {
		s.stirred++
		hosts = edits.purge(hosts, delta.Remaining)
	}
	known := len(hosts)
	resolver := s.lazyResolver()
	for name, h := range edits.hosts {
		if h.reselect {
			h.derive(s.Policies)
		}
		if h.reselect || h.recount || !h.asksAlike(s.Host(name)) {
			s.stirred++
		}
		wasBystander := h.bystander
		h.assess()
		if h.reselect || h.recount || h.bystander != wasBystander {
			h.count(resolver)
		}
		if i, found := find(hosts[:known], name, hostName); found {
			hosts[i] = &h.Host
		} else {
			hosts = append(hosts, &h.Host)
		}
	}
	if len(hosts) > known {
		slices.SortFunc(hosts, func(a, b *Host) int { return strings.Compare(a.Name, b.Name) })
	}
	s.Hosts = hosts
}

// shareWith makes a row use the memory of another where they say the same, as like cards do in most things.
func shareWith(other, row *record.Device) {
	was := &other.Description
	is := &row.Description
	if is.Driver == was.Driver && is.Model == was.Model && is.Firmware == was.Firmware && row.Source == other.Source && reflect.DeepEqual(&is.Capabilities, &was.Capabilities) {
		is.Driver = was.Driver
		is.Model = was.Model
		is.Firmware = was.Firmware
		is.Capabilities = was.Capabilities
		row.Source = other.Source
	}
	if is.Name == row.Name {
		is.Name = row.Name
	}
	if len(is.Labels) == 0 {
		is.Labels = nil
	}
}

// nameList is a row's MayHold, and its names. Most hosts have the same, and share one copy.
type nameList struct {
	text  string
	names []string
}

func (h *draft) setRow(row record.Host, now time.Time, lists map[string]nameList) {
	// The generation moves with every change to the operator's labels.
	h.reselect = h.reselect || row.Generation != h.Generation || row.Level != h.Level || !maps.Equal(row.OwnLabels, h.OwnLabels)
	if row.MayHold != h.MayHold {
		if _, known := lists[row.MayHold]; !known {
			lists[row.MayHold] = nameList{row.MayHold, strings.Split(row.MayHold, ",")}
		}
		h.MayHold, h.held = lists[row.MayHold].text, lists[row.MayHold].names
	}
	row.MayHold = h.MayHold
	h.Host.Host = row
	h.readAt = now
	h.compareDigests()
	if row.Bid == nil {
		return // it has never reported, or the row is a copy of this host's own
	}
	bid, err := stream.DecodeBid(row.Bid)
	h.bid = bid
	h.Bid = nil
	h.unreadableBid = ""
	if err != nil {
		h.bid = noBid
		h.unreadableBid = fmt.Sprintf("budgets: %.200s", err)
	}
}

// asksAlike reports whether a host's row differs from an earlier one only in what no grant follows.
func (h *Host) asksAlike(old *Host) bool {
	a := h.Host
	b := old.Host
	a.LastSeen = nil
	a.Bid = nil
	b.LastSeen = nil
	b.Bid = nil
	return h.unreadableBid == old.unreadableBid && reflect.DeepEqual(a, b) && h.bid.AsksAlike(old.bid)
}

// purge drops the hosts and devices that are not among those that remain.
func (d drafts) purge(hosts []*Host, remaining []record.DeviceKey) []*Host {
	exists := make(map[record.DeviceKey]bool, len(remaining))
	for _, key := range remaining {
		exists[key] = true
	}
	gone := func(device *Device) bool { return !exists[device.DeviceKey] }
	hosts = slices.DeleteFunc(hosts, func(h *Host) bool { return !exists[record.DeviceKey{Host: h.Name}] })
	for _, h := range hosts {
		if slices.ContainsFunc(h.Devices, gone) {
			edit := d.host(h.Name)
			edit.Devices = slices.DeleteFunc(edit.Devices, gone)
			edit.reselect = true
		}
	}
	return hosts
}
