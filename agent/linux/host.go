package linux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/owner"
	"qpacer/rdma"
)

// The defaults of a Config.
const (
	SysfsDefault         = "/sys"
	ToolTimeoutDefault   = 30 * time.Second
	CapabilityTTLDefault = 10 * time.Minute
)

// Config says where a machine's parts are. The zero Config observes this machine.
type Config struct {
	// Enforce allows borrowing files and setting limits.
	Enforce bool
	// AcceptListingRisk has QPs listed even on a kernel that this could crash.
	AcceptListingRisk bool
	// Sysfs is where sysfs is mounted.
	Sysfs string
	// Debugfs is where debugfs is mounted: by default, kernel/debug under Sysfs.
	Debugfs string
	Owners  owner.Reader
	// Calls are by default those of the running kernel.
	Calls kernel.Calls
	// ToolTimeout bounds each run of ibv_devinfo, which takes seconds where there are many devices.
	ToolTimeout time.Duration
	// CapabilityTTL is how long ibv_devinfo's answer is kept, since it opens every device. A new
	// device or new firmware ends it early.
	CapabilityTTL time.Duration
	// Log hears of each problem when it begins or changes, not each time that it is met.
	Log *slog.Logger
}

// Host is a machine with RDMA devices. It and its devices are safe for concurrent use.
type Host struct {
	config   Config
	boot     string
	problems problems

	// scanning lets one scan run at a time, and guards capabilitiesAt, which is zero while ibv_devinfo is due.
	scanning       sync.Mutex
	capabilitiesAt time.Time

	mu      sync.Mutex
	devices map[string]*Device // replaced, never changed
}

// New returns a host that has not looked at the machine yet.
func New(config Config) *Host {
	config.Sysfs = cmp.Or(config.Sysfs, SysfsDefault)
	config.Debugfs = cmp.Or(config.Debugfs, filepath.Join(config.Sysfs, "kernel", "debug"))
	config.ToolTimeout = cmp.Or(config.ToolTimeout, ToolTimeoutDefault)
	config.CapabilityTTL = cmp.Or(config.CapabilityTTL, CapabilityTTLDefault)
	config.Log = cmp.Or(config.Log, slog.Default())
	if config.Calls == nil {
		config.Calls = kernel.System()
	}
	boot, _ := os.ReadFile(filepath.Join(config.Owners.Proc(), "sys/kernel/random/boot_id")) // only Linux has one
	return &Host{config: config, boot: string(boot), problems: problems{log: config.Log}}
}

// Scan finds the devices, in order of name. A device is the same *Device for as long as it is the same
// card under the same driver. Whatever cannot be read is left out and logged, and costs nothing else.
func (h *Host) Scan(ctx context.Context) []*Device {
	h.scanning.Lock()
	defer h.scanning.Unlock()
	dirs, err := deviceDirs(h.config.Sysfs)
	h.problems.report("cannot observe every RDMA device", err)
	if errors.Is(err, errSysfs) {
		return slices.SortedFunc(maps.Values(h.known()), func(a, b *Device) int { return cmp.Compare(a.dir, b.dir) })
	}
	var links []kernel.Device
	if len(dirs) > 0 {
		links, _ = kernel.Devices(h.config.Calls) // a device that it leaves out says why when it is listed
	}

	known := h.known()
	devices := make(map[string]*Device, len(dirs))
	found := make([]*Device, len(dirs))
	// A new device may have come with another ib_core.
	mayList := sync.OnceValue(func() bool { return h.config.AcceptListingRisk || h.hasListingFix() })
	for i, dir := range dirs {
		found[i] = h.meet(known[dir.name()], dir, links, mayList)
		devices[dir.name()] = found[i]
	}
	if len(dirs) > 0 && time.Since(h.capabilitiesAt) >= h.config.CapabilityTTL {
		h.readCapabilities(ctx, devices)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.devices = devices
	return found
}

func (h *Host) known() map[string]*Device {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.devices
}

// meet brings what is known under a name, which may be nothing, up to date.
func (h *Host) meet(d *Device, dir deviceDir, links []kernel.Device, mayList func() bool) *Device {
	now := dir.describe()
	var link *kernel.Device
	if i := slices.IndexFunc(links, func(l kernel.Device) bool { return l.Name == now.Name }); i >= 0 {
		link = &links[i]
	}
	if d == nil || now.Replaces(d.Describe()) || link != nil && (d.link == nil || d.link.Index != link.Index) {
		d = newDevice(h, dir, link)
		d.unlisted = !mayList()
		h.capabilitiesAt = time.Time{}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if now.Firmware != "" && now.Firmware != d.fromSysfs.Firmware {
		d.fromTool = rdma.Device{}
		h.capabilitiesAt = time.Time{}
	}
	d.fromSysfs = now.Over(d.fromSysfs)
	d.fromSysfs.Capabilities = now.Capabilities
	return d
}

func (h *Host) readCapabilities(ctx context.Context, devices map[string]*Device) {
	result, err := devinfo(ctx, h.config.ToolTimeout)
	if errors.Is(err, errToolHangs) { // or every scan would wait for it
		h.capabilitiesAt = time.Now().Add(2*h.config.ToolTimeout - h.config.CapabilityTTL)
	}
	// ibv_devinfo fails if it cannot open one device, and still describes the others.
	undescribed := maps.Clone(devices)
	for _, described := range result.Devices {
		if d := devices[described.Device.Name]; d != nil {
			d.mu.Lock()
			d.fromTool = described.Device.Over(d.fromTool)
			d.mu.Unlock()
			h.capabilitiesAt = time.Now()
			delete(undescribed, described.Device.Name)
		}
	}
	if err == nil && len(undescribed) > 0 {
		err = fmt.Errorf("ibv_devinfo does not list %s: install the driver's libibverbs provider, and allow access to /dev/infiniband",
			strings.Join(slices.Sorted(maps.Keys(undescribed)), ", "))
	}
	if ctx.Err() == nil {
		h.problems.report(noCapabilities, err)
	}
}

const noCapabilities = "cannot read every device's capabilities"

// problems logs a problem unless it is the one that was last logged under the same message.
type problems struct {
	log  *slog.Logger
	mu   sync.Mutex
	last map[string]string
}

func (p *problems) report(message string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil:
		delete(p.last, message)
	case p.last[message] != err.Error():
		if p.last == nil {
			p.last = map[string]string{}
		}
		p.last[message] = err.Error()
		p.log.Warn(message, "error", err)
	}
}

// current returns the problem that stands under a message, or "".
func (p *problems) current(message string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.last[message]
}
