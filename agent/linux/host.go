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
	"sync/atomic"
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

	// scanning lets one scan run at a time, and guards capabilitiesDue.
	scanning sync.Mutex
	// capabilitiesDue is when ibv_devinfo is next to be run. Zero means at the next scan.
	capabilitiesDue time.Time
	// devices is replaced by each scan. The map that it points to never changes.
	devices atomic.Pointer[map[string]*Device]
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
		found[i] = h.refresh(known[dir.name()], dir, links, mayList)
		devices[dir.name()] = found[i]
	}
	if len(dirs) > 0 && time.Now().After(h.capabilitiesDue) {
		keepFor := h.readCapabilities(ctx, devices)
		h.capabilitiesDue = time.Now().Add(keepFor)
	}
	h.devices.Store(&devices)
	return found
}

// known returns the devices of the last scan, by name.
func (h *Host) known() map[string]*Device {
	devices := h.devices.Load()
	if devices == nil {
		return nil
	}
	return *devices
}

// refresh brings the device that is known under a name up to date. It makes a new one if d is nil, or has been replaced.
func (h *Host) refresh(d *Device, dir deviceDir, links []kernel.Device, mayList func() bool) *Device {
	current := dir.describe()
	var link *kernel.Device
	if i := slices.IndexFunc(links, func(l kernel.Device) bool { return l.Name == current.Name }); i >= 0 {
		link = &links[i]
	}
	if d == nil || d.isReplacedBy(current, link) {
		d = newDevice(h, dir, link)
		d.unlisted = !mayList()
		h.capabilitiesDue = time.Time{}
	}

	said := *d.description.Load()
	if current.Firmware != "" && current.Firmware != said.fromSysfs.Firmware {
		said.fromTool = rdma.Device{}
		h.capabilitiesDue = time.Time{}
	}
	said.fromSysfs = current.Over(said.fromSysfs)
	said.fromSysfs.Capabilities = current.Capabilities
	d.description.Store(&said)
	return d
}

// isReplacedBy reports whether the device's name now stands for another card, or for the same card under a reloaded driver.
func (d *Device) isReplacedBy(current rdma.Device, link *kernel.Device) bool {
	hasNewLink := link != nil && (d.link == nil || d.link.Index != link.Index)
	return hasNewLink || current.Replaces(d.Describe())
}

// readCapabilities runs ibv_devinfo, and returns how long to wait before the next run.
func (h *Host) readCapabilities(ctx context.Context, devices map[string]*Device) (keepFor time.Duration) {
	result, err := devinfo(ctx, h.config.ToolTimeout)
	if errors.Is(err, errToolHangs) { // or every scan would wait for it
		keepFor = 2 * h.config.ToolTimeout
	}

	// ibv_devinfo fails if it cannot open one device, and still describes the others.
	undescribed := maps.Clone(devices)
	for _, described := range result.Devices {
		d := devices[described.Device.Name]
		if d == nil {
			continue
		}
		said := *d.description.Load()
		said.fromTool = described.Device.Over(said.fromTool)
		d.description.Store(&said)
		keepFor = h.config.CapabilityTTL
		delete(undescribed, described.Device.Name)
	}

	if err == nil && len(undescribed) > 0 {
		err = fmt.Errorf("ibv_devinfo does not list %s: install the driver's libibverbs provider, and allow access to /dev/infiniband",
			strings.Join(slices.Sorted(maps.Keys(undescribed)), ", "))
	}
	if ctx.Err() == nil {
		h.problems.report(noCapabilities, err)
	}
	return keepFor
}

const noCapabilities = "cannot read every device's capabilities"
