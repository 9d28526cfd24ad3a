package history

import (
	"cmp"
	"slices"

	"qpacer/internal/stream"
	"qpacer/policy"
	"qpacer/wire"
)

// AllTenants is the tenant of a policy's series as a whole. No label can have this value.
const AllTenants = "*"

// A series is active for a day after its last usage, or until a heavier one displaces it. The number of active series is
// bounded. One host may bring in only a part of them, so that it cannot crowd out the other hosts' tenants. The usage
// of subjects that get no series is summed under wire.OtherTenants.
const (
	ActiveFor = day
	// MaxTenants bounds tenants, and MaxPairs the pairs of a tenant and a policy.
	MaxTenants        = 1000
	MaxTenantsPerHost = MaxTenants / 4
	MaxPairs          = 10_000
	MaxPairsPerHost   = MaxPairs / 10
)

// Series is the stored usage of one subject, which is a tenant, or a tenant's QPs under one policy.
type Series struct {
	ID SeriesID
	stream.Subject
	// Host is the host that made the series active, and whose quota it counts against.
	Host string
	// Used is when the series last gained anything, and Weight is its weight at that time.
	Weight float64
	Used   Millis
}

// Directory gives subjects their series. Admit those that have something new, and then File them.
type Directory struct {
	// Added are the series that have become active, with ids below zero until the store numbers them.
	Added []Series
	// Displaced are those that have given way. Their steps stay.
	Displaced []SeriesID

	active map[stream.Subject]*holder
	// policies holds the names that some policy has had.
	policies map[string]bool
	// tenants bounds the series of whole tenants, and pairs those of a tenant under an operator's policy.
	tenants, pairs *quota
	// ownPairs bounds those of a tenant under its own policy. Tenants choose those names, and must not crowd out the pairs.
	ownPairs *quota
}

// NewDirectory starts from the active series. known names the policies that exist or once did, among those in the coming uses.
func NewDirectory(active []Series, known []string, now Millis) *Directory {
	d := &Directory{
		active:   make(map[stream.Subject]*holder, len(active)),
		policies: map[string]bool{},
		tenants:  newQuota(MaxTenants, MaxTenantsPerHost),
		pairs:    newQuota(MaxPairs, MaxPairsPerHost),
		ownPairs: newQuota(MaxPairs, MaxPairsPerHost),
	}

	for _, series := range active {
		series.Weight = faded(series.Weight, now-series.Used)
		d.enter(series)
	}

	for _, name := range known {
		d.policies[name] = true
	}
	return d
}

// quotaOf returns the quota that bounds a subject's series. It is nil for sums over tenants, whose number no host can raise.
func (d *Directory) quotaOf(subject stream.Subject) *quota {
	switch {
	case subject.Tenant == AllTenants || subject.Tenant == wire.OtherTenants:
		return nil
	case subject.Policy == "":
		return d.tenants
	case policy.TenantOf(subject.Policy) != "":
		return d.ownPairs
	}
	return d.pairs
}

func (d *Directory) enter(series Series) {
	h := &holder{Series: series}
	d.active[series.Subject] = h
	if q := d.quotaOf(series.Subject); q != nil {
		q.take(h)
	}
}

// add makes a series active, under a stand-in id until Number is called.
func (d *Directory) add(series Series) {
	series.ID = SeriesID(-1 - len(d.Added))
	d.Added = append(d.Added, series)
	d.enter(series)
}

func (d *Directory) displace(h *holder) {
	d.quotaOf(h.Subject).release(h)
	delete(d.active, h.Subject)
	d.Displaced = append(d.Displaced, h.ID)
}

// HostUses is what is new in one host's totals.
type HostUses struct {
	Host string
	Uses []Use
}

// Admit gives series to the subjects that have none, the heaviest first, as far as there is room or lighter ones give way.
func (d *Directory) Admit(hosts []HostUses) {
	newcomers := d.newcomers(hosts)
	for _, newcomer := range newcomers {
		if newcomer.Policy == "" {
			d.admit(newcomer)
		}
	}

	// A pair has a series only while its tenant has one.
	for _, h := range d.active {
		if d.quotaOf(h.Subject) != nil && !d.hasTenant(h.Tenant) {
			d.displace(h)
		}
	}

	for _, newcomer := range newcomers {
		if d.policies[newcomer.Policy] && d.hasTenant(newcomer.Tenant) {
			d.admit(newcomer)
		}
	}
}

func (d *Directory) hasTenant(tenant string) bool {
	return d.active[stream.Subject{Tenant: tenant}] != nil
}

// newcomers lists a subject once for each of its hosts, with its weight on all of them.
func (d *Directory) newcomers(hosts []HostUses) (newcomers []Series) {
	weights := map[stream.Subject]float64{}
	for _, h := range hosts {
		for i := range h.Uses {
			use := &h.Uses[i]
			if d.active[use.Subject] == nil && d.quotaOf(use.Subject) != nil {
				newcomers = append(newcomers, Series{Subject: use.Subject, Host: h.Host})
				weights[use.Subject] += use.Weight
			}
		}
	}

	for i := range newcomers {
		newcomers[i].Weight = weights[newcomers[i].Subject]
	}
	slices.SortStableFunc(newcomers, func(a, b Series) int { return cmp.Compare(b.Weight, a.Weight) })
	return newcomers
}

// admit gives a newcomer a series if there is room, or if it is much heavier than the series that would give way.
func (d *Directory) admit(newcomer Series) {
	if d.active[newcomer.Subject] != nil {
		return // another host has brought it in
	}
	if rival := d.quotaOf(newcomer.Subject).rival(newcomer.Host); rival != nil {
		if newcomer.Weight <= displacingRatio*rival.Weight {
			return
		}
		d.displace(rival)
	}
	d.add(newcomer)
}

// File appends the series that a host's subject counts for: its own, and its policy's.
func (d *Directory) File(into []SeriesID, host string, subject stream.Subject) []SeriesID {
	switch {
	case subject.Policy == "":
		return append(into, d.id(host, subject))
	case !d.policies[subject.Policy]:
		return into // the policy is another database's
	}
	return append(into, d.id(host, subject), d.id(host, stream.Subject{Tenant: AllTenants, Policy: subject.Policy}))
}

// id returns the subject's series. A subject that was not admitted gets the series of the other tenants.
func (d *Directory) id(host string, subject stream.Subject) SeriesID {
	if h := d.active[subject]; h != nil {
		return h.ID
	}
	if d.quotaOf(subject) != nil {
		return d.id(host, stream.Subject{Tenant: wire.OtherTenants, Policy: subject.Policy})
	}
	d.add(Series{Subject: subject, Host: host})
	return d.active[subject].ID
}

// Number takes in the ids that the store has given to the added series.
func (d *Directory) Number(added []Series) {
	for _, series := range added {
		d.active[series.Subject].ID = series.ID
	}
}

// Weights returns the new weight of each active series that has gained some usage.
func (d *Directory) Weights(gains map[SeriesID]*Sum) map[SeriesID]float64 {
	weights := make(map[SeriesID]float64, len(gains))
	for _, h := range d.active {
		if gain := gains[h.ID]; gain != nil {
			weights[h.ID] = h.Weight + gain.Bytes()
		}
	}
	return weights
}
