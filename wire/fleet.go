package wire

import (
	"encoding/json"
	"time"

	"qpacer/rdma"
)

// Fleet counts the fleet's hosts, devices and QPs.
type Fleet struct {
	Hosts          int `json:"hosts"`
	HostsConnected int `json:"hosts_connected"`
	// HostsWithoutAgent have only imported or declared devices, so none of them is expected to connect.
	HostsWithoutAgent int `json:"hosts_without_agent"`
	Devices           int `json:"devices"`
	QPs               int `json:"qps"`
}

// HostsWithAgent is how many hosts should be connected.
func (f Fleet) HostsWithAgent() int { return f.Hosts - f.HostsWithoutAgent }

// Host is a machine with RDMA devices.
type Host struct {
	Name string `json:"name" example:"gpu-1"`
	// Labels are those that the host reports, with the operator's in their place where both have a key.
	Labels    rdma.Labels `json:"labels" swaggertype:"object,string"`
	Connected bool        `json:"connected"`
	// Maintenance means that while the host is away it degrades nothing, and budgets charge it nothing.
	Maintenance bool `json:"maintenance"`
	// LastSeen is null for a host whose agent has never connected.
	LastSeen *time.Time `json:"last_seen" format:"date-time" extensions:"x-nullable"`
	Devices  int        `json:"devices"`
	QPs      int        `json:"qps"`
	// Plan comes with the answer to a write.
	Plan *Plan `json:"plan,omitempty"`
}

// Device is an RDMA device. A write ignores the fields that only the server sets.
type Device struct {
	Host string `json:"host" readonly:"true" example:"gpu-1"`
	// Device has the labels that the device reports and those that the operator gave it. Its host's labels are left out.
	rdma.Device
	// Source is simulated or observed where an agent reports the device, else imported or declared.
	Source    rdma.Source `json:"source" readonly:"true"`
	Connected bool        `json:"connected" readonly:"true"`
	// Maintenance is set while the device's host is in maintenance.
	Maintenance bool `json:"maintenance" readonly:"true"`
	// Missing is set once the host's agent no longer finds the device.
	Missing    bool      `json:"missing" readonly:"true"`
	ObservedAt time.Time `json:"observed_at" readonly:"true" format:"date-time"`
	QPs        int       `json:"qps" readonly:"true"`
	// SlotsUsed is how many shapers or rate-table entries are in use.
	SlotsUsed int `json:"slots_used" readonly:"true"`
	// Findings, in a list of devices, are those of the device and of its whole host, the critical ones first.
	Findings []FindingCode `json:"findings,omitempty" readonly:"true"`
	// Plan comes with the answer to a write.
	Plan *Plan `json:"plan,omitempty" readonly:"true"`
}

// Severity is that of the device's worst finding, or "" if it has none.
func (d Device) Severity() Severity {
	if len(d.Findings) == 0 {
		return ""
	}
	return d.Findings[0].Severity()
}

// HostChange is the body of a host's PATCH. It needs at least one of its fields.
type HostChange struct {
	// Labels maps each key to its new value, or to null to remove it. They outlast and override what the host reports.
	Labels rdma.LabelPatch `json:"labels,omitzero" swaggertype:"object"`
	// Maintenance, while true, lets the host be away without degrading a policy or holding a part of a budget.
	Maintenance *bool `json:"maintenance,omitempty"`
}

// DeviceChange changes a device's labels, its capabilities, or both.
type DeviceChange struct {
	// Labels maps each key to its new value, or to null to remove it.
	Labels rdma.LabelPatch `json:"labels,omitzero" swaggertype:"object"`
	// Capabilities is a JSON merge patch, such as {"rate_limit": {"burst": true}}, for a device that has no agent.
	Capabilities json.RawMessage `json:"capabilities,omitempty" swaggertype:"object"`
}

// Imported is the answer to an import: the devices that were read from the output of a host's tools.
type Imported struct {
	Devices  []Device `json:"devices"`
	Warnings []string `json:"warnings"`
	// Plan says which of the present policies each device could enforce.
	Plan *Plan `json:"plan"`
}
