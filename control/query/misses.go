package query

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"qpacer/control/fleet"
	"qpacer/internal/rules"
	"qpacer/rdma"
	"qpacer/store/record"
	"qpacer/wire"
)

const (
	// maxTermsTried bounds the passes over the fleet that one empty answer costs.
	maxTermsTried = 8
	// maxPoliciesSearched does the same for a plan of many policies that match nothing.
	maxPoliciesSearched = 3
	// maxValuesNamed is how many of a label's values a note lists.
	maxValuesNamed = 8
)

// Misses says why a filter picked nothing, so that a slip of the hand does not pass for a quiet fleet. Each method
// returns a note, or "" if it finds nothing wrong. A tenant is told only of its own QPs and their devices.
type Misses struct {
	Snapshot *fleet.Snapshot
	Tenant   string
}

// OfQPSelector finds the first term that no QP meets.
func (m Misses) OfQPSelector(selector string) string {
	return m.ofSelector(selector, m.qps(), m.devices())
}

// OfDeviceSelector finds the first term that no device meets.
func (m Misses) OfDeviceSelector(selector string) string {
	return m.ofSelector(selector, m.devices(), m.qps())
}

// OfLabel is for a key that may be a QP's or its device's.
func (m Misses) OfLabel(key string) string {
	if m.qps().meets(key) || m.devices().meets(key) {
		return ""
	}
	return fmt.Sprintf("no %s has a label %q, and no device has", m.qps().noun, key)
}

// OfPolicy is for a filter on the QPs that a policy holds.
func (m Misses) OfPolicy(name string) string {
	switch {
	case name == "":
		return ""
	case m.Tenant != "": // which is not told what policies the operators have
		if !m.anyQP(Filter{Policy: name}) {
			return "no policy of that name holds a QP of yours now"
		}
	case m.Snapshot.Policy(name) == nil:
		return fmt.Sprintf("there is no policy %q now", name)
	}
	return ""
}

// OfPlace is for a host and one of its devices. Either may be "".
func (m Misses) OfPlace(place record.DeviceKey) string {
	host := m.Snapshot.Host(place.Host)
	switch {
	case place.Host == "" || m.Tenant != "":
		return ""
	case host == nil:
		return fmt.Sprintf("there is no host %q", place.Host)
	case place.Name != "" && host.Device(place.Name) == nil:
		return fmt.Sprintf("host %q has no device %q", place.Host, place.Name)
	}
	return ""
}

// OfPlan warns of what is amiss in the selectors of those policies that match no QP in a plan.
func (m Misses) OfPlan(planned *wire.Plan, policies []*rules.Policy) (warnings []string) {
	matched := map[string]bool{}
	for _, group := range planned.Groups {
		if group.QPs > 0 {
			matched[group.Policy] = true
		}
	}
	searched := 0
	for _, p := range policies {
		if matched[p.Name] {
			continue
		}
		note := cmp.Or(m.OfDeviceSelector(p.DeviceSelector), m.OfQPSelector(p.QPSelector))
		if note != "" {
			warnings = append(warnings, fmt.Sprintf("policy %q: %s.", p.Name, note))
		}
		searched++
		if searched == maxPoliciesSearched {
			break
		}
	}
	return warnings
}

// PlaceSelector returns the device selector for text that is HOST or HOST/DEVICE, and otherwise "". Read as a
// selector, such text would ask for a label of that name.
func (m Misses) PlaceSelector(text string) string {
	name, device, hasDevice := strings.Cut(strings.TrimSpace(text), "/")
	host := m.Snapshot.SeenBy(m.Tenant).Host(name)
	switch {
	case host == nil:
		return ""
	case hasDevice:
		return fmt.Sprintf("%s=%s,%s=%s", rdma.KeyHost, name, rdma.KeyDevice, device)
	}
	return rdma.KeyHost + "=" + name
}

// selectable is QPs or devices, as their selectors see them.
type selectable struct {
	noun, selector string
	// meets reports whether a selector picks any. A key alone picks those that have it.
	meets  func(selector string) bool
	values func(key string) iter.Seq[string]
}

// ofSelector explains the first term that nothing of the asked kind meets. The term may belong in the other kind's selector.
func (m Misses) ofSelector(selector string, asked, other selectable) string {
	terms := rules.Terms(selector)
	for _, term := range terms[:min(len(terms), maxTermsTried)] {
		switch {
		case asked.meets(term.Text):
			continue
		case other.meets(term.Text) && other.meets(term.Key):
			return fmt.Sprintf("the label %q is on a %s, and on no %s: move it to the %s", term.Key, other.noun, asked.noun, other.selector)
		case term.Text == term.Key && m.PlaceSelector(term.Key) != "":
			return fmt.Sprintf("%q names a host or a device, and is no label: write %s in the device selector", term.Key, m.PlaceSelector(term.Key))
		case !asked.meets(term.Key):
			return fmt.Sprintf("no %s has a label %q: a selector names a label and its value, as in rack=r1", asked.noun, term.Key)
		}
		return fmt.Sprintf("no %s has such a value of the label %q%s", asked.noun, term.Key, nameSome(asked.values(term.Key)))
	}
	return ""
}

func nameSome(values iter.Seq[string]) string {
	distinct := map[string]bool{}
	for value := range values {
		distinct[value] = true
	}
	names := slices.Sorted(maps.Keys(distinct))
	if len(names) == 0 {
		return ""
	}
	if more := len(names) - maxValuesNamed; more > 0 {
		return fmt.Sprintf(": its values are %s and %d more", strings.Join(names[:maxValuesNamed], ", "), more)
	}
	return ": its values are " + strings.Join(names, ", ")
}

func (m Misses) qps() selectable {
	qps := selectable{noun: "QP", selector: "QP selector"}
	if m.Tenant != "" {
		qps.noun = "QP of yours"
	}
	qps.meets = func(text string) bool {
		selector, err := rules.ParseQPSelector(text)
		return err == nil && m.anyQP(Filter{QPs: selector})
	}
	qps.values = func(key string) iter.Seq[string] {
		return func(yield func(string) bool) {
			own := Filter{Tenant: m.Tenant}
			for d := range own.devices(m.Snapshot, record.DeviceKey{}, key) {
				for i := range d.Table.Groups {
					value, found := ownLabel(&d.Table.Groups[i], key)
					if found && own.keeps(&d.Table.Groups[i]) && !yield(value) {
						return
					}
				}
			}
		}
	}
	return qps
}

func (m Misses) anyQP(filter Filter) bool {
	filter.Tenant = m.Tenant
	for d := range filter.devices(m.Snapshot, record.DeviceKey{}) {
		for i := range d.Table.Groups {
			if filter.keeps(&d.Table.Groups[i]) {
				return true
			}
		}
	}
	return false
}

func (m Misses) devices() selectable {
	devices := selectable{noun: "device", selector: "device selector"}
	devices.meets = func(text string) bool {
		selector, err := rules.ParseDeviceSelector(text)
		if err != nil {
			return false
		}
		if m.Tenant != "" {
			return m.anyQP(Filter{Devices: selector})
		}
		return len(Devices(m.Snapshot, selector, record.DeviceKey{}, 1)) > 0
	}
	devices.values = func(key string) iter.Seq[string] {
		return func(yield func(string) bool) {
			if m.Tenant != "" { // a host's labels may name other tenants
				return
			}
			for d := range new(Filter).devices(m.Snapshot, record.DeviceKey{}) {
				if value, found := d.Target.Lookup(key); found && !yield(value) {
					return
				}
			}
		}
	}
	return devices
}
