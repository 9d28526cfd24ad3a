package linux

import (
	"cmp"
	"errors"
	"io/fs"
	"syscall"

	"qpacer/agent/core"
	"qpacer/agent/linux/kernel"
	"qpacer/agent/linux/qptable"
)

const (
	noReadBack = "cannot read QPs' rate limits from debugfs"

	unconfirmable core.Unreachable = "its limit cannot be read back from debugfs, and without that the driver confirms none: mount debugfs, and run qpacer doctor"
)

// ReadBack reads a QP's shaper, where the driver shows it.
func (d *Device) ReadBack(key core.Key) core.ReadBack {
	shown, _ := d.readBack(key.QPN) // a listing logs why not
	return shown
}

func (d *Device) readBack(qpn uint32) (core.ReadBack, error) {
	shown, err := d.shapers.read(qpn)
	readBack := ask(d, func(t *qptable.Table) core.ReadBack { return t.ReadBack(qpn, shown, d.host.config.Enforce) })
	readBack.Readable = err == nil
	return readBack, err
}

// readAllBack adds the read-backs in place, and leaves out the QPs that have been destroyed since they were listed.
func (d *Device) readAllBack(qps []core.QP, enforces bool) []core.QP {
	problem := d.shapers.check()
	mounted := problem == nil
	kept := qps[:0]
	for _, found := range qps {
		var err error
		if mounted {
			found.ReadBack, err = d.readBack(found.QPN)
		}
		hasNoFile := errors.Is(err, fs.ErrNotExist)
		if !hasNoFile {
			problem = cmp.Or(problem, err)
		} else if !found.Kernel && d.isFree(found.QPN) {
			continue
		}

		// Without its read-back no limit on a QP could be confirmed, so none is set.
		if enforces && !found.Kernel && !found.ReadBack.Readable {
			found.Unreachable = string(unconfirmable)
		}
		kept = append(kept, found)
	}
	d.problems.report(noReadBack, problem)
	return kept
}

// isFree asks netlink whether a QP number is unused.
func (d *Device) isFree(qpn uint32) bool {
	_, err := d.link.QP(kernel.QP{QPN: qpn})
	return errors.Is(err, syscall.ENOENT)
}
