package linux

func (d *Device) Poll() bool { return d.poll() }

func (d *Device) Rested() bool { return d.last.rested() }
