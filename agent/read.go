package agent

import (
	"context"
	"sync"
	"time"
	"unique"

	"qpacer/agent/core"
	"qpacer/internal/plumbing/loop"
	"qpacer/internal/stream"
	"qpacer/rdma"
)

// This file makes the readings of a device. survey.go says when.

var (
	// Without qpBuffers BenchmarkReportInterval/qp takes over a quarter longer, and without byteBuffers an eighth.
	qpBuffers   = sync.Pool{New: func() any { return new([]core.QP) }}
	byteBuffers = sync.Pool{New: func() any { return new([]rdma.QPBytes) }}
)

// read makes some of a device's readings, and tells the core. The caller holds the lock, which is released during the calls.
func (a *Agent) read(d *attached, device Device, doing readings) {
	if doing.has(list | sample) {
		ctx, cancel := context.WithTimeout(a.ctx, a.config.CallTimeout)
		defer cancel()
		if doing.has(list) {
			a.list(ctx, d, device)
		}
		if doing.has(sample) {
			a.sample(ctx, d, device)
			return // its counts serve for a judge or a mark too
		}
	}
	if doing.has(judge | mark) {
		a.gauge(d, device, doing)
	}
}

// list lists a device's QPs, and tells the core. The caller holds the lock, which is released during the call.
func (a *Agent) list(ctx context.Context, d *attached, device Device) {
	qps := qpBuffers.Get().(*[]core.QP)
	defer qpBuffers.Put(qps)
	var err error
	a.host.BeginListing(d.name)
	a.unlocked(func() { *qps, err = device.QPs(ctx, (*qps)[:0]) })

	_, before := a.host.Revisions()
	if err == nil {
		d.complaint = ""
		a.host.Listed(d.name, *qps)
	} else if a.ctx.Err() == nil {
		a.host.ListingFailed(d.name)
		if d.complaint != err.Error() {
			d.complaint = err.Error()
			a.unlocked(func() { a.log().Warn("cannot list a device's QPs", "device", d.name, "error", err) })
		}
	}

	// Most listings find nothing new, and then there is nothing to decide or report.
	if _, after := a.host.Revisions(); after != before {
		a.decide(a.config.Uptime())
		loop.Wake(a.news)
	}
}

// sample ends a device's report interval. The caller holds the lock, which is released during the calls.
func (a *Agent) sample(ctx context.Context, d *attached, device Device) {
	counts := byteBuffers.Get().(*[]rdma.QPBytes)
	defer byteBuffers.Put(counts)

	var read core.Reading
	var counters stream.Sample
	names := d.counterNames
	a.unlocked(func() {
		read = a.readIntervalEnd(device, *counts)
		counters, names = readCounters(ctx, device, names)
	})
	*counts = read.Counts
	d.counterNames = names
	a.host.Measured(a.config.Uptime(), d.name, read, counters)
}

// gauge reads a device's byte counts between two samples. The caller holds the lock, which is released during the call.
func (a *Agent) gauge(d *attached, device Device, doing readings) {
	counts := byteBuffers.Get().(*[]rdma.QPBytes)
	defer byteBuffers.Put(counts)

	var read core.Reading
	a.unlocked(func() { read = a.readBytes(device, *counts) })
	*counts = read.Counts
	wantRose := a.host.Gauged(d.name, read, doing.has(judge))
	if wantRose {
		a.decide(a.config.Uptime())
		loop.Wake(a.news)
	}
}

// readIntervalEnd is readBytes, with what is read only once in a report interval.
func (a *Agent) readIntervalEnd(device Device, into []rdma.QPBytes) core.Reading {
	ended := device.Ended()
	read := a.readBytes(device, into)
	read.Ended = ended
	if witness, ok := device.(Witness); ok {
		read.Evidence = witness.Evidence()
	}
	return read
}

// readCounters reads a device's raw counters. It takes their names from the last sample, and returns those of this sample.
func readCounters(ctx context.Context, device Device, names counterNames) (stream.Sample, counterNames) {
	reading, resetAt := device.Counters(ctx, names.Value())
	if reading.Names != names.Value() {
		names = unique.Make(reading.Names)
	}
	return stream.Sample{Names: new(names.Value()), Counters: reading.Values, ResetAt: resetAt}, names
}

// counterNames is a list of names of which like devices share one copy.
type counterNames = unique.Handle[rdma.CounterNames]

// readBytes reads a device's byte counts, and notes when. A slow read, as when the process was paused, does not say when
// the counts were taken, so it is tried up to three times.
func (a *Agent) readBytes(device Device, into []rdma.QPBytes) (read core.Reading) {
	read.Counts = into
	for range 3 {
		read.Before = a.config.Uptime().Elapsed
		read.Counts = device.Bytes(read.Counts[:0])
		read.After = a.config.Uptime().Elapsed
		longestExact := a.config.ReportInterval/1000 + time.Duration(len(read.Counts))*time.Microsecond
		read.Vague = read.After-read.Before > longestExact
		if !read.Vague {
			break
		}
	}
	return read
}
