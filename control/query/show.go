package query

import (
	"context"
	"errors"
	"time"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/internal/wording"
	"qpacer/store/record"
	"qpacer/wire"
)

// IsNotFound reports whether an error says that what was asked for does not exist.
func IsNotFound(err error) bool {
	problem, isProblem := errors.AsType[*wire.Problem](err)
	return isProblem && problem.Code == wire.NotFound
}

// FindHost returns a host, or the error for one that does not exist.
func FindHost(snapshot *fleet.Snapshot, name string) (*fleet.Host, error) {
	if h := snapshot.Host(name); h != nil {
		return h, nil
	}
	return nil, wire.NotFound.Errorf("there is no host %q: %w", name, wording.SeeAll("hosts", "them"))
}

// Located is a device with its host.
type Located struct {
	Host *fleet.Host
	*fleet.Device
}

// FindDevice returns a device, or the error for one that does not exist.
func FindDevice(snapshot *fleet.Snapshot, key record.DeviceKey) (Located, error) {
	h, err := FindHost(snapshot, key.Host)
	if err != nil {
		return Located{}, err
	}
	if d := h.Device(key.Name); d != nil {
		return Located{h, d}, nil
	}
	route := "/v1/devices?device_selector=host=" + key.Host
	return Located{}, wire.NotFound.Errorf("host %q has no device %q: %w", key.Host, key.Name, wording.SeeRoute(route, "those that it has"))
}

// ShowHost returns a host as the API gives it, from the snapshot alone.
func ShowHost(h *fleet.Host) wire.Host {
	host := wire.Host{Name: h.Name, Labels: h.Labels, Connected: h.Connected(), Maintenance: h.Maintenance, Devices: len(h.Devices), QPs: h.QPs}
	if h.LastSeen != nil {
		host.LastSeen = new(h.LastSeen.UTC())
	}
	return host
}

// Show returns the device as the API gives it, from the snapshot alone.
func (l Located) Show() wire.Device {
	device := wire.Device{
		Host: l.Host.Name, Device: l.Description, Source: l.Source, Connected: l.Host.Live(l.Device), Maintenance: l.Host.Maintenance, Missing: l.Missing,
		ObservedAt: l.ObservedAt.UTC(), QPs: l.QPs, SlotsUsed: l.SlotsUsed(),
	}
	device.Labels = l.Patch.Over(device.Labels)
	// An agent reports every change, so what is stored was still so when it was last heard from.
	isReported := l.Source.HasAgent() && !l.Missing
	if isReported && l.Host.LastSeen != nil && l.Host.LastSeen.After(device.ObservedAt) {
		device.ObservedAt = l.Host.LastSeen.UTC()
	}
	return device
}

// lastSeen asks the database when the connected hosts were last heard from, which snapshots do not follow.
func (q *Queries) lastSeen(ctx context.Context, hosts []*fleet.Host) (map[string]time.Time, error) {
	var names []string
	for _, h := range hosts {
		if h.Connected() {
			names = append(names, h.Name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	rows, err := q.store.LastSeen(ctx, names)
	seen := make(map[string]time.Time, len(rows))
	for _, row := range rows {
		seen[row.Host] = row.Time.UTC()
	}
	return seen, err
}

// ShowHosts returns hosts as the API gives them.
func (q *Queries) ShowHosts(ctx context.Context, hosts []*fleet.Host) ([]wire.Host, error) {
	seen, err := q.lastSeen(ctx, hosts)
	shown := make([]wire.Host, len(hosts))
	for i, h := range hosts {
		shown[i] = ShowHost(h)
		if at, ok := seen[h.Name]; ok {
			shown[i].LastSeen = &at
		}
	}
	return shown, err
}

// ShowDevices returns devices as the API gives them.
func (q *Queries) ShowDevices(ctx context.Context, devices []Located) ([]wire.Device, error) {
	hosts := make([]*fleet.Host, len(devices))
	for i, d := range devices {
		hosts[i] = d.Host
	}
	seen, err := q.lastSeen(ctx, hosts)
	shown := make([]wire.Device, len(devices))
	for i, d := range devices {
		shown[i] = d.Show()
		if at, ok := seen[d.Host.Name]; ok && shown[i].Connected {
			shown[i].ObservedAt = at
		}
	}
	return shown, err
}

// DeviceResource is a device's path below /v1, which also names the device in the audit log.
func DeviceResource(key record.DeviceKey) string { return "hosts/" + key.Host + "/devices/" + key.Name }

// HeldBy counts the hosts that may still hold a removed policy's limit, as far as a tenant is told. "" is an operator.
func HeldBy(snapshot *fleet.Snapshot, tenant, name string) int {
	return len(snapshot.SeenBy(tenant).Holders(name))
}

// ShowPolicy returns one of a snapshot's policies with its status.
func ShowPolicy(survey *fleet.Survey, p *rules.Policy) wire.Policy {
	return wire.Policy{Spec: p.Spec, Revision: p.Revision, Status: survey.Status(p)}
}
