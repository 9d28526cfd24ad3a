package simapi

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"qpacer/devicesim"
	"qpacer/devicesim/hw"
	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// Fleet is a fleet file.
type Fleet struct {
	Hosts []Host `yaml:"hosts"`
}

// Host is one host, or with a count that many like hosts, named NAME-1 and up.
type Host struct {
	Name    string      `yaml:"name"`
	Count   *int        `yaml:"count,omitempty"`
	Labels  rdma.Labels `yaml:"labels,omitempty,flow"`
	Devices []Device    `yaml:"devices"`
}

// Device is a card of some model. Whatever is left out has that model's value.
type Device struct {
	Name   string      `yaml:"name"`
	Model  string      `yaml:"model"`
	Labels rdma.Labels `yaml:"labels,omitempty,flow"`

	Firmware         rdma.Text  `yaml:"firmware,omitempty"`
	VendorID         *uint32    `yaml:"vendor_id,omitempty"`
	VendorPartID     *uint32    `yaml:"vendor_part_id,omitempty"`
	MaxQP            *uint32    `yaml:"max_qp,omitempty"`
	MaxQPWR          *uint32    `yaml:"max_qp_wr,omitempty"`
	MaxPD            *uint32    `yaml:"max_pd,omitempty"`
	MaxCQ            *uint32    `yaml:"max_cq,omitempty"`
	MaxAH            *uint32    `yaml:"max_ah,omitempty"`
	MaxMR            *uint32    `yaml:"max_mr,omitempty"`
	MaxMRSize        *uint64    `yaml:"max_mr_size,omitempty"`
	LinkKbps         *rdma.Kbps `yaml:"link_kbps,omitempty"`
	LinkLayer        rdma.Text  `yaml:"link_layer,omitempty"`
	IntegrityOffload *bool      `yaml:"integrity_offload,omitempty"`
	RateLimit        *RateLimit `yaml:"rate_limit,omitempty,flow"`

	Representors        int       `yaml:"representors,omitempty"`
	VportCounters       *bool     `yaml:"vport_counters,omitempty"`
	CounterCapabilities *[]string `yaml:"counter_capabilities,omitempty,flow"`
	StatsBlockBytes     *int      `yaml:"stats_block_bytes,omitempty"`

	QPs []QPGroup `yaml:"qps,omitempty"`
}

// RateLimit changes a model's packet pacing.
type RateLimit struct {
	Supported *bool         `yaml:"supported,omitempty"`
	MinKbps   *rdma.Kbps    `yaml:"min_kbps,omitempty"`
	MaxKbps   *rdma.Kbps    `yaml:"max_kbps,omitempty"`
	Burst     *bool         `yaml:"burst,omitempty"`
	QPTypes   []rdma.QPType `yaml:"qp_types,omitempty"`
	Slots     *uint32       `yaml:"slots,omitempty"`
}

// QPGroup is one QP, or with a count that many like QPs.
type QPGroup struct {
	Count  *int `yaml:"count,omitempty"`
	QPSpec `yaml:",inline"`
}

// QPSpec is a QP to create.
type QPSpec struct {
	Type rdma.QPType `json:"type" yaml:"type" validate:"required" swaggertype:"string" enums:"RC,UC,UD,RAW_PACKET,XRC_INI,SRD"`
	// State is RTS if left out.
	State  rdma.QPState `json:"state,omitempty" yaml:"state,omitempty" swaggertype:"string" enums:"RESET,INIT,RTR,RTS,SQD,SQE,ERR"`
	Labels rdma.Labels  `json:"labels,omitempty" yaml:"labels,omitempty,flow" swaggertype:"object,string"`
	// Traffic is left out for an idle QP.
	Traffic *devicesim.Traffic `json:"traffic,omitempty" yaml:"traffic,omitempty,flow"`
	// Peer is a QP of the same type. A QP with none talks to an unlimited one.
	Peer *rdma.Peer `json:"peer,omitempty" yaml:"peer,omitempty,flow"`
	// VF places the QP on a virtual function, counted from 0, whose representor is port vf + 2.
	VF *uint16 `json:"vf,omitempty" yaml:"vf,omitempty"`
	// MTU is the path MTU, 4096 if left out.
	MTU uint32 `json:"mtu,omitempty" yaml:"mtu,omitempty"`
	// MaxSendWR is the send queue's depth, 128 if left out.
	MaxSendWR uint32 `json:"max_send_wr,omitempty" yaml:"max_send_wr,omitempty"`
	// KernelOwned makes a QP that no process can modify.
	KernelOwned bool `json:"kernel_owned,omitempty" yaml:"kernel_owned,omitempty"`
	// Pacer runs the QP's application as qpacer run would, so that the QP is limited in software if the device cannot do it.
	Pacer bool `json:"pacer,omitempty" yaml:"pacer,omitempty"`
	// Comm is the name of the process or kernel module that owns the QP.
	Comm string `json:"comm,omitempty" yaml:"comm,omitempty"`
}

//go:embed demo.yaml
var demoFile []byte

// DemoFleet is a small mixed fleet under traffic. The examples in Swagger UI are written for it.
func DemoFleet() Fleet {
	fleet, err := ParseFleet(demoFile)
	if err != nil {
		panic(err) // the file is built in, and tested
	}
	return fleet
}

// YAML writes the fleet as ParseFleet reads it.
func (f Fleet) YAML() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	encodeErr := encoder.Encode(f)
	closeErr := encoder.Close()
	return text.Bytes(), errors.Join(encodeErr, closeErr)
}

// card is the device's model with its changes. The error names the field at fault.
func (d Device) card() (*devicesim.Card, error) {
	card, err := devicesim.NewCard(d.Model)
	if err != nil {
		return nil, field.In("model", err)
	}

	changes := rdma.Device{
		Name: d.Name, Driver: card.Driver, Labels: d.Labels,
		Firmware: trimmed(d.Firmware), VendorID: d.VendorID, VendorPartID: d.VendorPartID,
		Capabilities: rdma.Capabilities{
			MaxQP: d.MaxQP, MaxQPWR: d.MaxQPWR, MaxPD: d.MaxPD, MaxCQ: d.MaxCQ, MaxAH: d.MaxAH, MaxMR: d.MaxMR,
			MaxMRSize: d.MaxMRSize, LinkKbps: d.LinkKbps, LinkLayer: trimmed(d.LinkLayer), IntegrityOffload: d.IntegrityOffload,
		},
	}
	card.Device = changes.Over(card.Device)
	card.Representors = d.Representors
	override(&card.VportCounters, d.VportCounters)
	override(&card.CounterCapabilities, d.CounterCapabilities)
	override(&card.StatsBlockBytes, d.StatsBlockBytes)
	if d.RateLimit != nil {
		if err := d.RateLimit.applyTo(card.Capabilities.RateLimit); err != nil {
			return nil, field.In("rate_limit.qp_types", err)
		}
	}
	return &card, card.Check()
}

func trimmed(text rdma.Text) rdma.Text { return rdma.Text(strings.Trim(string(text), " ")) }

// applyTo changes a model's pacing. It fails only for a type of QP that does not exist.
func (r *RateLimit) applyTo(pacing *rdma.RateLimit) (err error) {
	override(&pacing.Supported, r.Supported)
	override(&pacing.MinKbps, r.MinKbps)
	override(&pacing.MaxKbps, r.MaxKbps)
	override(pacing.Burst, r.Burst)
	override(pacing.Slots, r.Slots)
	if r.QPTypes != nil {
		pacing.QPTypes = make([]rdma.QPType, len(r.QPTypes))
	}
	for i, name := range r.QPTypes {
		pacing.QPTypes[i], err = rdma.ParseQPType(string(name))
		if err != nil {
			return err
		}
	}
	return nil
}

// override replaces a value with the one from the fleet file, if the file gives one.
func override[T any](value, with *T) {
	if with != nil {
		*value = *with
	}
}

// recipe is a QPSpec that has been checked against a card.
type recipe struct {
	template *devicesim.Template
	state    rdma.QPState
}

// recipe checks the spec against a card. Its error names the field at fault.
func (s QPSpec) recipe(card *devicesim.Card) (recipe, error) {
	qpType, err := rdma.ParseQPType(string(s.Type))
	if err != nil {
		return recipe{}, field.In("type", err)
	}
	state, err := rdma.ParseQPState(string(cmp.Or(s.State, rdma.RTS)))
	if err != nil {
		return recipe{}, field.In("state", err)
	}
	if err := s.Labels.Check(); err != nil {
		return recipe{}, field.In("labels", err)
	}
	if s.Comm != "" {
		if err := rdma.CheckName(s.Comm); err != nil {
			return recipe{}, field.In("comm", err)
		}
	}

	attributes := hw.Attributes{
		Class: rdma.Class{Type: qpType, Labels: s.Labels.Set(), Kernel: s.KernelOwned, Pacer: s.Pacer},
		Owner: rdma.Owner{Comm: s.Comm}, MTU: s.MTU, MaxSendWR: s.MaxSendWR,
	}
	if s.Comm != "" && !s.KernelOwned {
		attributes.PID = devicesim.PIDOf(s.Comm)
	}
	if s.VF != nil {
		attributes.Function = int(*s.VF) + 1
	}
	template, err := card.Template(attributes, s.Traffic)
	return recipe{template, state}, err
}
