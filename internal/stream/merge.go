package stream

import (
	"cmp"
	"errors"
	"slices"
)

// Merge folds a later report in, so that storing the result is as good as storing both. A Follower must have completed them.
func (r *Report) Merge(later *Report) error {
	r.Digest = later.Digest
	r.Bid = later.Bid
	r.Holding = later.Holding
	r.Lapsed = later.Lapsed
	r.Totals = later.Totals.Replacing(r.Totals)

	r.Devices = slices.DeleteFunc(r.Devices, func(d DeviceReport) bool { return slices.Contains(later.Gone, d.Name) })
	for _, news := range later.Devices {
		r.Gone = slices.DeleteFunc(r.Gone, func(name string) bool { return name == news.Name })
		i := slices.IndexFunc(r.Devices, func(d DeviceReport) bool { return d.Name == news.Name })
		if i < 0 {
			r.Devices = append(r.Devices, news)
		} else {
			r.Devices[i].merge(news)
		}
	}
	r.Gone = append(r.Gone, later.Gone...)
	return r.checkMergedSize()
}

// merge takes each part that a later report has, and keeps the others.
func (d *DeviceReport) merge(later DeviceReport) {
	if later.Sample != nil && d.Sample != nil {
		later.Sample.Names = cmp.Or(later.Sample.Names, d.Sample.Names)
	}
	d.Description = cmp.Or(later.Description, d.Description)
	d.Sample = cmp.Or(later.Sample, d.Sample)
	if later.QPs != nil {
		d.QPs = later.QPs
	}
	if later.Roster != nil {
		d.Roster = later.Roster
	}
}

// checkMergedSize keeps a host from growing a report without bound by sending it in pieces.
func (r *Report) checkMergedSize() error {
	if len(r.Devices)+len(r.Gone) > 2*MaxDevicesPerHost {
		return errors.New("the host's devices are more than one message may hold")
	}

	size := 0
	for _, d := range r.Devices {
		size += len(d.QPs) + len(d.Roster)
		if d.Sample == nil {
			continue
		}
		size += len(d.Sample.Counters) + len(d.Sample.Traffic)
		if d.Sample.Names != nil {
			size += len(*d.Sample.Names)
		}
	}
	if size > MaxReportBytes {
		return ErrLongReport
	}
	return nil
}
