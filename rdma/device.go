package rdma

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"qpacer/internal/plumbing/field"
)

// Driver is a kernel driver's name. Others than the three below are kept under their own.
type Driver string

// The drivers whose behaviour qpacer knows.
const (
	BnxtRe Driver = "bnxt_re"
	Mlx5   Driver = "mlx5"
	EFA    Driver = "efa"
)

// Source is where qpacer's knowledge of a device comes from.
type Source string

// The sources.
const (
	Simulated Source = "simulated"
	Managed   Source = "managed"
	Observed  Source = "observed"
	Imported  Source = "imported"
	Declared  Source = "declared"
)

// HasAgent reports whether an agent speaks for devices from this source.
func (s Source) HasAgent() bool { return s.CanEnforce() || s == Observed }

// CanEnforce reports whether that agent sets limits.
func (s Source) CanEnforce() bool { return s == Simulated || s == Managed }

// SeesVerbs reports whether that agent hears of every application's calls, and not only of those under the pacer.
func (s Source) SeesVerbs() bool { return s == Simulated }

// Text is a string that may be unknown. Unknown is "" in Go and null in JSON.
type Text string

// MarshalJSON writes "" as null.
func (t Text) MarshalJSON() ([]byte, error) {
	if t == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(t))
}

// Device is what a device says of itself. Whatever it does not say is nil or "".
type Device struct {
	Name     string `json:"name" example:"bnxt_re0"`
	Driver   Driver `json:"driver" validate:"required" swaggertype:"string" example:"bnxt_re"`
	Model    Text   `json:"model" swaggertype:"string" extensions:"x-nullable" example:"bnxt-p7"`
	Firmware Text   `json:"firmware" swaggertype:"string" extensions:"x-nullable" example:"230.1.0"`
	// NodeGUID identifies the card: a new one under an old name is a replacement.
	NodeGUID     Text         `json:"node_guid" swaggertype:"string" extensions:"x-nullable" example:"0200:00ff:fe00:0001"`
	VendorID     *uint32      `json:"vendor_id" extensions:"x-nullable"`
	VendorPartID *uint32      `json:"vendor_part_id" extensions:"x-nullable"`
	Labels       Labels       `json:"labels" swaggertype:"object,string"`
	Capabilities Capabilities `json:"capabilities"`
	// QPsUnlisted is set where the agent asks the kernel about no QP, as that could crash it. Only the QPs of jobs under
	// qpacer run are known there, and they are limited in software.
	QPsUnlisted bool `json:"qps_unlisted,omitempty"`
}

// Capabilities are a device's limits. Each is null where unknown.
type Capabilities struct {
	MaxQP     *uint32 `json:"max_qp" extensions:"x-nullable"`
	MaxQPWR   *uint32 `json:"max_qp_wr" extensions:"x-nullable"`
	MaxPD     *uint32 `json:"max_pd" extensions:"x-nullable"`
	MaxCQ     *uint32 `json:"max_cq" extensions:"x-nullable"`
	MaxAH     *uint32 `json:"max_ah" extensions:"x-nullable"`
	MaxMR     *uint32 `json:"max_mr" extensions:"x-nullable"`
	MaxMRSize *uint64 `json:"max_mr_size" swaggertype:"number" extensions:"x-nullable"`
	Ports     *uint32 `json:"ports" extensions:"x-nullable"`
	// LinkKbps is the speed of the fastest port.
	LinkKbps  *Kbps `json:"link_kbps" swaggertype:"integer" extensions:"x-nullable"`
	LinkLayer Text  `json:"link_layer" swaggertype:"string" extensions:"x-nullable" example:"Ethernet"`
	// IntegrityOffload is T10-PI offload, which halves an NVMe initiator's queue depth.
	IntegrityOffload *bool `json:"integrity_offload" extensions:"x-nullable"`
	// RateLimit is null where it is unknown, which is not the same as unsupported.
	RateLimit *RateLimit `json:"rate_limit" extensions:"x-nullable"`
}

// Slots is how many shapers or rate-table entries the device has, or the largest int where that is unknown.
func (c *Capabilities) Slots() int {
	if c.RateLimit == nil || c.RateLimit.Slots == nil {
		return math.MaxInt
	}
	return int(*c.RateLimit.Slots)
}

// RateLimit is a device's packet pacing capability.
type RateLimit struct {
	Supported bool `json:"supported" validate:"required"`
	MinKbps   Kbps `json:"min_kbps" swaggertype:"integer" example:"8000"`
	MaxKbps   Kbps `json:"max_kbps" swaggertype:"integer" example:"100000000"`
	// QPTypes are the types that it can limit: null where unknown, empty where none.
	QPTypes []QPType `json:"qp_types" extensions:"x-nullable"`
	Burst   *bool    `json:"burst" extensions:"x-nullable"`
	// Slots is bnxt_re's number of shapers, or mlx5's usable rate-table entries.
	Slots *uint32 `json:"slots" extensions:"x-nullable"`
}

var (
	guidPattern = regexp.MustCompile(`^[0-9a-fA-F]{4}(:[0-9a-fA-F]{4}){3}$`)
	textPattern = regexp.MustCompile(`^[ -~]{0,128}$`)
)

// Check accepts a description that can be stored and selected. Its error names the field at fault.
func (d Device) Check() error {
	if err := CheckName(d.Name); err != nil {
		return field.In("name", err)
	}
	if err := CheckName(string(d.Driver)); err != nil {
		return field.Errorf("driver", `%w, such as "bnxt_re", "mlx5" or "efa"`, err)
	}
	if err := CheckName(string(d.Model)); err != nil && d.Model != "" {
		return field.In("model", err)
	}
	if !textPattern.MatchString(string(d.Firmware)) {
		return field.Errorf("firmware", "use up to 128 printable ASCII characters")
	}
	if !textPattern.MatchString(string(d.Capabilities.LinkLayer)) {
		return field.Errorf("capabilities.link_layer", "use up to 128 printable ASCII characters")
	}
	if d.NodeGUID != "" && !guidPattern.MatchString(string(d.NodeGUID)) {
		return field.Errorf("node_guid", `use four groups of four hexadecimal digits, such as "0200:00ff:fe00:0001"`)
	}
	if err := d.Labels.Check(); err != nil {
		return field.In("labels", err)
	}
	if link := d.Capabilities.LinkKbps; link != nil && *link > MaxRate {
		return field.Errorf("capabilities.link_kbps", "the most is %d", MaxRate)
	}
	if err := d.Capabilities.RateLimit.Check(); err != nil {
		return field.In("capabilities.rate_limit", err)
	}
	return nil
}

// Check accepts a capability, which may be nil, that rates can be worked out from.
func (r *RateLimit) Check() error {
	switch {
	case r == nil:
		return nil
	case r.MaxKbps > MaxQPRate:
		return field.Errorf("max_kbps", "a QP's rate has 32 bits, so the most is %d", MaxQPRate)
	case r.Supported && r.MaxKbps == 0:
		return field.Errorf("max_kbps", "give the highest rate that the device takes, or set supported to false")
	case r.MinKbps > r.MaxKbps:
		return field.Errorf("min_kbps", "%d is above max_kbps, %d: lower it", r.MinKbps, r.MaxKbps)
	case len(r.QPTypes) > len(QPTypes):
		return field.Errorf("qp_types", "name each type once")
	}
	for _, t := range r.QPTypes {
		if !slices.Contains(QPTypes, t) {
			return field.Errorf("qp_types", "%.40q is not a QP type: use one of %s", t, Join(QPTypes))
		}
	}
	return nil
}

// PacingNeeds says what a card of a model that can pace lacks, if it shows no pacing. Otherwise it is "".
// Broadcom's provider passes the range on only since rdma-core 62, so an older one shows zeros for any card.
func (d Device) PacingNeeds() string {
	limit := d.Capabilities.RateLimit
	showsNoPacing := limit != nil && !limit.Supported
	if d.Model != "bnxt-p7" || !showsNoPacing {
		return ""
	}
	return "a Broadcom P7 can limit RC QPs, but it needs rdma-core 62 or later, Linux 7.0 or later, and firmware with rate limiting"
}

// Replaces reports whether d is another card than old, as far as their GUIDs tell.
func (d Device) Replaces(old Device) bool {
	return d.NodeGUID != "" && old.NodeGUID != "" && !strings.EqualFold(string(d.NodeGUID), string(old.NodeGUID))
}

// UnknownDriver stands for the driver of a device whose description does not tell.
const UnknownDriver Driver = "unknown"

// UnknownType stands for the type of a QP that its host cannot tell.
const UnknownType QPType = "UNKNOWN"

// Over returns d with what it leaves unknown taken from an earlier description of the same card.
func (d Device) Over(old Device) Device {
	if d.Replaces(old) {
		return d
	}
	if d.Driver == UnknownDriver {
		d.Driver = cmp.Or(old.Driver, UnknownDriver)
	}
	d.Model = cmp.Or(d.Model, old.Model)
	d.Firmware = cmp.Or(d.Firmware, old.Firmware)
	d.NodeGUID = cmp.Or(d.NodeGUID, old.NodeGUID)
	d.VendorID = cmp.Or(d.VendorID, old.VendorID)
	d.VendorPartID = cmp.Or(d.VendorPartID, old.VendorPartID)
	if d.Labels == nil {
		d.Labels = old.Labels
	}
	d.Capabilities = d.Capabilities.over(old.Capabilities)
	return d
}

func (c Capabilities) over(old Capabilities) Capabilities {
	return Capabilities{
		MaxQP:            cmp.Or(c.MaxQP, old.MaxQP),
		MaxQPWR:          cmp.Or(c.MaxQPWR, old.MaxQPWR),
		MaxPD:            cmp.Or(c.MaxPD, old.MaxPD),
		MaxCQ:            cmp.Or(c.MaxCQ, old.MaxCQ),
		MaxAH:            cmp.Or(c.MaxAH, old.MaxAH),
		MaxMR:            cmp.Or(c.MaxMR, old.MaxMR),
		MaxMRSize:        cmp.Or(c.MaxMRSize, old.MaxMRSize),
		Ports:            cmp.Or(c.Ports, old.Ports),
		LinkKbps:         cmp.Or(c.LinkKbps, old.LinkKbps),
		LinkLayer:        cmp.Or(c.LinkLayer, old.LinkLayer),
		IntegrityOffload: cmp.Or(c.IntegrityOffload, old.IntegrityOffload),
		RateLimit:        c.RateLimit.over(old.RateLimit),
	}
}

func (r *RateLimit) over(old *RateLimit) *RateLimit {
	if r == nil || old == nil || r.Supported != old.Supported {
		return cmp.Or(r, old)
	}
	merged := *r
	if merged.QPTypes == nil {
		merged.QPTypes = old.QPTypes
	}
	merged.Burst = cmp.Or(r.Burst, old.Burst)
	merged.Slots = cmp.Or(r.Slots, old.Slots)
	return &merged
}

// Inventory is one device as a host's tools describe it.
type Inventory struct {
	Device Device
	// QPs is nil where nothing listed them, and Counters likewise.
	QPs      []QP
	Counters *Counters
	// Shapers holds what bnxt_re's debugfs says, by QPN.
	Shapers map[uint32]ShaperState
}

// Equal reports whether two descriptions say the same.
func (d *Device) Equal(other *Device) bool {
	// A back end that describes a device again mostly points to the same values, and reflection is slow.
	sameCard := d.Name == other.Name && d.Driver == other.Driver && d.Model == other.Model && d.NodeGUID == other.NodeGUID
	sameVendor := d.VendorID == other.VendorID && d.VendorPartID == other.VendorPartID
	sameAbilities := d.Firmware == other.Firmware && d.Capabilities == other.Capabilities && d.QPsUnlisted == other.QPsUnlisted
	identical := sameCard && sameVendor && sameAbilities && maps.Equal(d.Labels, other.Labels)
	return identical || reflect.DeepEqual(d, other)
}
