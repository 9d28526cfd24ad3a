package efa

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

// Opcode is an admin command's number. In JSON it is that number or its name.
type Opcode uint8

// The opcodes that the device implements.
const (
	CreateQP Opcode = iota + 1
	ModifyQP
	QueryQP
	DestroyQP
	CreateAH
	DestroyAH
	RegMR
	DeregMR
	CreateCQ
	DestroyCQ
	GetFeature
	SetFeature
	GetStats
	AllocPD
	DeallocPD
	AllocUAR
	DeallocUAR
)

// opcodes is indexed by number. Those after DeallocUAR exist only on later devices.
var opcodes = []struct{ name, fields string }{
	CreateQP:   {"CREATE_QP", "pd uar qp_type send_cq_idx recv_cq_idx send_queue_depth recv_queue_depth"},
	ModifyQP:   {"MODIFY_QP", "qp_handle qp_state"},
	QueryQP:    {"QUERY_QP", "qp_handle"},
	DestroyQP:  {"DESTROY_QP", "qp_handle"},
	CreateAH:   {"CREATE_AH", "pd dest_addr"},
	DestroyAH:  {"DESTROY_AH", "pd ah"},
	RegMR:      {"REG_MR", "pd iova mr_length page_shift page_num page_list permissions physical"},
	DeregMR:    {"DEREG_MR", "l_key"},
	CreateCQ:   {"CREATE_CQ", "uar cq_depth"},
	DestroyCQ:  {"DESTROY_CQ", "cq_idx"},
	GetFeature: {"GET_FEATURE", "feature"},
	SetFeature: {"SET_FEATURE", "feature enabled_groups"},
	GetStats:   {"GET_STATS", "stats_type"},
	AllocPD:    {name: "ALLOC_PD"},
	DeallocPD:  {"DEALLOC_PD", "pd"},
	AllocUAR:   {name: "ALLOC_UAR"},
	DeallocUAR: {"DEALLOC_UAR", "uar"},
	18:         {name: "CREATE_EQ"},
	19:         {name: "DESTROY_EQ"},
	20:         {name: "ALLOC_MR"},
	21:         {name: "SERVICE"},
}

func (o Opcode) implemented() bool { return o >= CreateQP && o <= DeallocUAR }

// definedLater reports whether only later devices have the opcode.
func (o Opcode) definedLater() bool {
	hasName := o > DeallocUAR && int(o) < len(opcodes)
	isForEventCounters := o >= 25 && o <= 29
	return hasName || isForEventCounters
}

// UnmarshalJSON reads a number, or a name in any letter case.
func (o *Opcode) UnmarshalJSON(data []byte) error {
	if number, err := strconv.ParseUint(string(data), 10, 8); err == nil {
		*o = Opcode(number)
		return nil
	}
	var name string
	if err := json.Unmarshal(data, &name); err == nil && name != "" {
		for number, known := range opcodes {
			if strings.EqualFold(known.name, name) {
				*o = Opcode(number)
				return nil
			}
		}
	}
	return field.Errorf("opcode", "%.40s is not an opcode: use %s", data, opcodeSpelling())
}

func opcodeSpelling() string {
	var names []string
	for _, known := range opcodes[CreateQP : DeallocUAR+1] {
		names = append(names, known.name)
	}
	return "a number from 1 to 255 or one of " + rdma.Join(names)
}

// Command is an entry of the admin queue. Each opcode reads only its own fields. Handles count from 1.
type Command struct {
	Opcode Opcode `json:"opcode" validate:"required" swaggertype:"string" example:"ALLOC_PD"`
	PD     uint32 `json:"pd,omitempty"`
	UAR    uint32 `json:"uar,omitempty"`

	// QPHandle is the QP's number.
	QPHandle       uint32       `json:"qp_handle,omitempty"`
	QPType         rdma.QPType  `json:"qp_type,omitempty" swaggertype:"string" enums:"UD,SRD"`
	QPState        rdma.QPState `json:"qp_state,omitempty" swaggertype:"string"`
	SendCQ         uint32       `json:"send_cq_idx,omitempty"`
	RecvCQ         uint32       `json:"recv_cq_idx,omitempty"`
	SendQueueDepth uint32       `json:"send_queue_depth,omitempty"`
	RecvQueueDepth uint32       `json:"recv_queue_depth,omitempty"`

	CQ      uint32 `json:"cq_idx,omitempty"`
	CQDepth uint32 `json:"cq_depth,omitempty"`

	AH uint32 `json:"ah,omitempty"`
	// DestAddr is a GID, written as an IPv6 address.
	DestAddr string `json:"dest_addr,omitempty"`

	LKey     uint32 `json:"l_key,omitempty"`
	IOVA     uint64 `json:"iova,omitempty" swaggertype:"number"`
	MRLength uint64 `json:"mr_length,omitempty" swaggertype:"number"`
	// PageShift makes a page 2^shift bytes. It is 12 if left out.
	PageShift *uint32 `json:"page_shift,omitempty"`
	// PageNum is worked out if left out.
	PageNum uint32 `json:"page_num,omitempty"`
	// PageList is how the pages' addresses are passed. It is chosen by their number if left out.
	PageList string `json:"page_list,omitempty" enums:"inline,direct,indirect"`
	// Permissions adds 1 for local write, 2 for remote write and 4 for remote read.
	Permissions uint32 `json:"permissions,omitempty"`
	// Physical asks for no address translation, which only a privileged client may.
	Physical bool `json:"physical,omitempty"`

	Feature       string `json:"feature,omitempty" enums:"DEVICE_ATTR,AENQ_CONFIG,NETWORK_ATTR,QUEUE_ATTR"`
	EnabledGroups uint32 `json:"enabled_groups,omitempty"`
	// StatsType is BASIC if left out.
	StatsType string `json:"stats_type,omitempty" enums:"BASIC,MESSAGES,RDMA_READ,RDMA_WRITE,NETWORK"`
}

// Check refuses a command that could not be written into a queue entry: one with no opcode, or with
// another opcode's fields. All else is for the device to judge.
func (c Command) Check() error {
	if c.Opcode == 0 {
		return field.Errorf("opcode", "give %s", opcodeSpelling())
	}
	if !c.Opcode.implemented() {
		return nil
	}
	takes := append([]string{"opcode"}, strings.Fields(opcodes[c.Opcode].fields)...)
	for field, value := range reflect.ValueOf(c).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !value.IsZero() && !slices.Contains(takes, name) {
			return fmt.Errorf("%s: %s has no such field: give only %s", name, opcodes[c.Opcode].name, rdma.Join(takes))
		}
	}
	return nil
}

// Status is the device's verdict on a command.
type Status string

// The statuses that the simulated device gives.
const (
	Success           Status = "SUCCESS"
	AllocationFailure Status = "RESOURCE_ALLOCATION_FAILURE"
	BadOpcode         Status = "BAD_OPCODE"
	UnsupportedOpcode Status = "UNSUPPORTED_OPCODE"
	MalformedRequest  Status = "MALFORMED_REQUEST"
	IllegalParameter  Status = "ILLEGAL_PARAMETER"
	ResourceBusy      Status = "RESOURCE_BUSY"
	// NoCompletion is not the device's: the queue timed out or has stopped.
	NoCompletion Status = "NO_COMPLETION"
)

// statuses gives each its number, and the errno of efa_com_comp_status_to_errno.
var statuses = map[Status]struct {
	code  int
	errno rdma.Errno
}{
	Success: {0, ""}, AllocationFailure: {1, rdma.ENOMEM}, BadOpcode: {2, rdma.EINVAL}, UnsupportedOpcode: {3, rdma.EOPNOTSUPP},
	MalformedRequest: {4, rdma.EINVAL}, IllegalParameter: {5, rdma.EINVAL}, ResourceBusy: {7, rdma.EINVAL},
}

// Completion is the answer to a Command, with the results of its opcode.
type Completion struct {
	Status Status `json:"status"`
	// StatusCode is null where the device did not answer.
	StatusCode *int `json:"status_code" extensions:"x-nullable"`
	// Errno is what the driver makes of the status, and empty on success.
	Errno rdma.Errno `json:"errno" swaggertype:"string"`
	// Detail says why the command failed, which a real device does not.
	Detail string `json:"detail,omitempty"`

	PD       uint32       `json:"pd,omitempty"`
	UAR      uint32       `json:"uar,omitempty"`
	QPHandle uint32       `json:"qp_handle,omitempty"`
	QPState  rdma.QPState `json:"qp_state,omitempty" swaggertype:"string"`
	CQ       uint32       `json:"cq_idx,omitempty"`
	AH       uint32       `json:"ah,omitempty"`
	LKey     uint32       `json:"l_key,omitempty"`
	RKey     uint32       `json:"r_key,omitempty"`
	PageNum  uint32       `json:"page_num,omitempty"`
	PageList string       `json:"page_list,omitempty"`

	Attributes map[string]uint64 `json:"attributes,omitempty" swaggertype:"object,number"`
	Stats      map[string]uint64 `json:"stats,omitempty" swaggertype:"object,number"`
}

// Err is the errno as an error, or nil on success.
func (c Completion) Err() error {
	if c.Errno == "" {
		return nil
	}
	return c.Errno
}

func (c Completion) failed() bool { return c.Status != "" && c.Status != Success }

func refuse(status Status, format string, args ...any) Completion {
	return Completion{Status: status, Detail: fmt.Sprintf(format, args...)}
}
