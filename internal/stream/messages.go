package stream

import (
	"maps"
	"time"

	"qpacer/internal/budget"
	"qpacer/internal/rules"
	"qpacer/rdma"
)

// Protocol is the WebSocket subprotocol of the hosts' stream. Within it, releases differ by rules.Level.
const Protocol = "qpacer.v2"

// Path is where a host opens its stream.
func Path(host string) string { return "/v1/hosts/" + host + "/stream" }

const (
	// LeaseDefault is the silence after which a host counts as cut off.
	LeaseDefault = 15 * time.Second
	// LeaseHeader, in the answer that opens a stream, gives the server's lease, such as "15s".
	LeaseHeader = "Qpacer-Lease"
	// PingsPerLease is how often within a lease an agent shows that it is alive.
	PingsPerLease = 5
	// MaxMessageBytes bounds a push. A larger set of policies is sent in parts.
	MaxMessageBytes = 128 << 20
)

// Push is the server's message. The first of a stream holds the host's whole policy set, unless the
// host has that set already; each later one holds what has changed. There is none while the database
// has never held a policy, so the host keeps what it has.
type Push struct {
	// Digest names the set that results.
	Digest string `cbor:"1,keyasint,omitempty"`
	// Whole is set where Policies replaces all that the host holds.
	Whole    bool     `cbor:"2,keyasint,omitempty"`
	Policies []Policy `cbor:"3,keyasint,omitempty"`
	Removed  []string `cbor:"4,keyasint,omitempty"`
	// Labels and Grants are always whole.
	Labels Overrides     `cbor:"5,keyasint"`
	Grants budget.Grants `cbor:"6,keyasint,omitempty"`
	// Now is the database's time, for the host's Clock.
	Now time.Time `cbor:"7,keyasint"`
}

// OnlyTime reports whether the push tells nothing but Now, and so leaves the set, labels and grants as they are.
func (p *Push) OnlyTime() bool { return p.Digest == "" && !p.Whole }

// Overrides are the labels that operators gave a host and its devices.
type Overrides struct {
	Host    rdma.LabelPatch            `json:"host,omitempty" cbor:"1,keyasint,omitempty"`
	Devices map[string]rdma.LabelPatch `json:"devices,omitempty" cbor:"2,keyasint,omitempty"`
}

// Target returns a device as policies see it, given its host's labels in force. It may share those.
func (o Overrides) Target(host string, hostLabels rdma.Labels, source rdma.Source, device *rdma.Device) rules.Target {
	target := rules.Target{Host: host, Source: source, Labels: hostLabels, Device: device}
	if patch := o.Devices[device.Name]; len(patch)+len(device.Labels) > 0 {
		target.Labels = maps.Collect(maps.All(hostLabels))
		maps.Copy(target.Labels, patch.Over(device.Labels))
	}
	return target
}

// Report is the agent's message. The first of a stream has a Hello and everything else; each later
// one has what has changed. Together they always show the results of the set that Digest names.
type Report struct {
	Hello *Hello `cbor:"1,keyasint,omitempty"`
	// Digest names the set of policies that the host holds. It is "" if the host holds no whole set, as when
	// one of the set's policies has expired there.
	Digest string `cbor:"2,keyasint,omitempty"`
	// Lapsed stands in for Digest while one of the set's policies has expired on the host.
	Lapsed *Lapse `cbor:"50,keyasint,omitempty"`
	// Changes say how the host's Holding differs from that of its last report. They come with a Hello, and whenever it does.
	Changes *HoldingChanges `cbor:"7,keyasint,omitempty"`
	// Held is what an agent below level 3 sends instead: the names of all its policies, if they have changed. Its bid has the shapes.
	Held *[]string `cbor:"3,keyasint,omitempty"`
	// Holding is not sent. A server's Follower sets it.
	Holding Holding `cbor:"-"`
	// Bid is whole, unless SameBid says that it is that of the last report.
	Bid     budget.Bid     `cbor:"4,keyasint,omitempty"`
	SameBid bool           `cbor:"8,keyasint,omitempty"`
	Devices []DeviceReport `cbor:"5,keyasint,omitempty"`
	// Gone names devices that the host no longer has.
	Gone []string `cbor:"6,keyasint,omitempty"`
	// Totals are whole, and come once in each report interval.
	Totals *Totals `cbor:"30,keyasint,omitempty"`
}

// HoldingChanges are the changes to the lists of a Holding.
type HoldingChanges struct {
	Policies ListChange `cbor:"1,keyasint,omitempty"`
	Shapes   ListChange `cbor:"2,keyasint,omitempty"`
}

// IsGreeting reports whether the report can be the first of a stream.
func (r *Report) IsGreeting() bool { return r.Hello != nil && (r.Changes != nil || r.Held != nil) }

// Lapse says that a report has the results of a set, but for the policies that had expired by a time.
type Lapse struct {
	Digest string    `cbor:"1,keyasint"`
	At     time.Time `cbor:"2,keyasint"`
}

// Follows returns the digest of the set whose results the report has, whole or in part, or "" if there is none.
func (r *Report) Follows() string {
	if r.Lapsed != nil {
		return r.Lapsed.Digest
	}
	return r.Digest
}

// Hello introduces an agent.
type Hello struct {
	// Agent is the agent's own id. It tells a host that reconnects apart from another machine with the same name.
	Agent  string      `cbor:"1,keyasint"`
	Source rdma.Source `cbor:"2,keyasint"`
	Labels rdma.Labels `cbor:"3,keyasint,omitempty"`
	// Attempt counts the agent's streams, so that one that was held up cannot displace a later one.
	Attempt int64 `cbor:"4,keyasint"`
	// Level is the agent's rules.CurrentLevel.
	Level rules.Level `cbor:"5,keyasint"`
}

// DeviceReport is what has changed on one device.
type DeviceReport struct {
	Name        string       `cbor:"1,keyasint"`
	Description *rdma.Device `cbor:"2,keyasint,omitempty"`
	// QPs is an encoded QPTable, which the server stores as it is.
	QPs []byte `cbor:"3,keyasint,omitempty"`
	// Roster is an encoded Roster, and comes only together with QPs.
	Roster []byte  `cbor:"5,keyasint,omitempty"`
	Sample *Sample `cbor:"4,keyasint,omitempty"`
}

// Sample is one report interval's measurements.
type Sample struct {
	Traffic Traffic `cbor:"1,keyasint,omitempty"`
	// Names and Counters are an rdma.Reading. Names is nil while they are those of the device's last sample on this stream.
	Names    *rdma.CounterNames `cbor:"4,keyasint,omitempty"`
	Counters []byte             `cbor:"2,keyasint"`
	// ResetAt changes whenever the device is known to have restarted its counters.
	ResetAt int64 `cbor:"3,keyasint,omitempty"`
	// SinceReset is how long ago the device was last reset under its QPs, or 0 if it has not been. Powering on is no reset.
	SinceReset time.Duration `cbor:"20,keyasint,omitempty"`
}
