package linux

import "qpacer/agent/linux/qptable"

func (d *Device) Poll() bool { return d.poll() }

func (d *Device) Rested() bool { return ask(d, (*qptable.Table).Baseline).Rested }
