package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"qpacer/rdma"
)

// The defaults of a Host.
const (
	SysfsDefault         = "/sys"
	ToolTimeoutDefault   = 5 * time.Second
	CapabilityTTLDefault = 10 * time.Minute
)

// staleScans is how many scans in a row may show the last QPs that were listed, while rdma fails.
const staleScans = 2

// Host observes the RDMA devices of the machine that it runs on. The zero Host is ready to use. It is
// for one goroutine at a time; the snapshots that it returns are for any.
type Host struct {
	// Sysfs is where sysfs is mounted.
	Sysfs string
	// Debugfs is where debugfs is mounted: by default, kernel/debug under Sysfs.
	Debugfs string
	// ToolTimeout bounds each run of ibv_devinfo and rdma.
	ToolTimeout time.Duration
	// CapabilityTTL is how long ibv_devinfo's answer is kept, since it opens every device. A new
	// device or new firmware ends it early.
	CapabilityTTL time.Duration
	// Log hears of each problem when it begins or changes, not at every scan.
	Log *slog.Logger

	cards          map[string]*card
	capabilitiesAt time.Time // zero while ibv_devinfo is due
	listFailures   int
	problems       problems
}

// card is what one scan hands to the next about a device.
type card struct {
	fromSysfs, fromTool rdma.Device
	qps                 []rdma.QP
	problems            problems
}

// problems holds the last error under each message.
type problems map[string]string

// Scan describes every device as it is now, in order of name. Whatever cannot be read is left out
// and logged, and costs nothing else.
func (h *Host) Scan(ctx context.Context) []*Snapshot {
	sysfs := cmp.Or(h.Sysfs, SysfsDefault)
	dirs, err := deviceDirs(sysfs)
	h.report(&h.problems, "cannot observe every RDMA device", err)

	known := h.cards
	h.cards = make(map[string]*card, len(dirs))
	for _, dir := range dirs {
		h.meet(dir.describe(), known[dir.name()])
	}
	if len(dirs) == 0 {
		return nil
	}
	h.readCapabilities(ctx)
	h.readQPs(ctx)

	snapshots := make([]*Snapshot, len(dirs))
	for i, dir := range dirs {
		snapshots[i] = h.snapshot(dir, cmp.Or(h.Debugfs, filepath.Join(sysfs, "kernel", "debug")))
	}
	return snapshots
}

// meet keeps what is known of a card for as long as it is the same card with the same firmware.
func (h *Host) meet(now rdma.Device, c *card) {
	if c == nil || now.Replaces(c.fromSysfs) || now.Firmware != "" && now.Firmware != c.fromSysfs.Firmware {
		c, h.capabilitiesAt = &card{}, time.Time{}
	}
	c.fromSysfs = now.Over(c.fromSysfs)
	h.cards[now.Name] = c
}

func (h *Host) readCapabilities(ctx context.Context) {
	if time.Since(h.capabilitiesAt) < cmp.Or(h.CapabilityTTL, CapabilityTTLDefault) {
		return
	}
	result, err := devinfoTool.read(ctx, cmp.Or(h.ToolTimeout, ToolTimeoutDefault))
	// ibv_devinfo fails if it cannot open one device, and still describes the others.
	for _, described := range result.Devices {
		if c := h.cards[described.Device.Name]; c != nil {
			c.fromTool = described.Device.Over(c.fromTool)
			h.capabilitiesAt = time.Now()
		}
	}
	if ctx.Err() == nil {
		h.report(&h.problems, "cannot read every device's capabilities", cmp.Or(err, h.undescribed(), firstWarning(result)))
	}
}

func (h *Host) undescribed() error {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(h.cards)) {
		if h.cards[name].fromTool.Name == "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("ibv_devinfo does not list %s: install the driver's libibverbs provider, and allow access to /dev/infiniband", strings.Join(names, ", "))
}

func (h *Host) readQPs(ctx context.Context) {
	result, err := qpTool.read(ctx, cmp.Or(h.ToolTimeout, ToolTimeoutDefault))
	if ctx.Err() != nil {
		return
	}
	h.report(&h.problems, "cannot list every QP", cmp.Or(err, firstWarning(result)))
	if err != nil {
		h.listFailures++
		result = Result{} // part of a listing would show the rest as destroyed
	} else {
		h.listFailures = 0
	}
	if err != nil && h.listFailures <= staleScans {
		return
	}
	for _, c := range h.cards {
		c.qps = nil
	}
	for _, listed := range result.Devices {
		if c := h.cards[listed.Device.Name]; c != nil {
			c.qps = listed.QPs
		}
	}
}

func firstWarning(result Result) error {
	if len(result.Warnings) == 0 {
		return nil
	}
	return errors.New(result.Warnings[0])
}

func (h *Host) snapshot(dir deviceDir, debugfs string) *Snapshot {
	c := h.cards[dir.name()]
	s := &Snapshot{device: c.fromSysfs.Over(c.fromTool), qps: slices.Clone(c.qps)}
	// A link comes and goes, so nothing remembered may stand in for it.
	s.device.Capabilities.LinkLayer, s.device.Capabilities.LinkKbps = fastest(dir.links())
	NameQPTypes(s.device.Driver, s.qps)

	var err error
	s.counters, err = dir.counters()
	h.report(&c.problems, "cannot read every counter", err, "device", dir.name())
	if s.device.Driver == rdma.BnxtRe && len(s.qps) > 0 {
		s.shapers, err = readShapers(debugfs, dir.busAddress(), s.qps)
		h.report(&c.problems, "cannot read QPs' rate limits from debugfs", err, "device", dir.name())
	}
	return s
}

// report logs a problem unless it is the one that was last logged under this message.
func (h *Host) report(seen *problems, message string, err error, attrs ...any) {
	if err == nil {
		delete(*seen, message)
		return
	}
	if (*seen)[message] == err.Error() {
		return
	}
	if *seen == nil {
		*seen = problems{}
	}
	(*seen)[message] = err.Error()
	cmp.Or(h.Log, slog.Default()).Warn(message, append(attrs, "error", err)...)
}
