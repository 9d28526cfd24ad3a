package devicesim

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"qpacer/devicesim/hw"
	"qpacer/internal/plumbing/field"
	"qpacer/rdma"
)

const (
	defaultMTU       = 4096
	defaultMaxSendWR = 128
)

// Template is a kind of QP that a card can create. All QPs made from it share its memory,
// and those of one device send in step, if their traffic has steps: none begins a step until all have finished the last.
type Template struct {
	attributes *hw.Attributes
	traffic    *pattern
}

// Template checks a kind of QP against the card, and fills in a zero MTU or depth. No traffic means
// idle. Its error starts with the fleet file's key at fault, and wraps the errno where a verb gives one.
func (c *Card) Template(attributes hw.Attributes, traffic *Traffic) (*Template, error) {
	maxWR := *c.Capabilities.MaxQPWR
	family := families[c.Driver]
	attributes.MTU = cmp.Or(attributes.MTU, defaultMTU)
	attributes.MaxSendWR = cmp.Or(attributes.MaxSendWR, min(defaultMaxSendWR, maxWR))
	switch {
	case !c.Creates(attributes.Type):
		return nil, field.Errorf("type", "%s has no %s QPs (%w): use one of %s", c.Driver, attributes.Type, family.otherType, rdma.Join(family.creates))
	case attributes.Pacer && attributes.Kernel:
		return nil, field.Errorf("pacer", "the pacer runs in a process, and the kernel's QPs have none: drop pacer or kernel_owned")
	case attributes.MaxSendWR > maxWR:
		return nil, field.Errorf("max_send_wr", "%d is above the device's max_qp_wr (%w): use at most %d", attributes.MaxSendWR, rdma.EINVAL, maxWR)
	case !slices.Contains([]uint32{256, 512, 1024, 2048, 4096}, attributes.MTU):
		return nil, field.Errorf("mtu", "%d is not a path MTU (%w): use 256, 512, 1024, 2048 or 4096", attributes.MTU, rdma.EINVAL)
	case attributes.Function < 0 || attributes.Function > c.Representors: // 0 is the physical function, and n+1 is VF n
		return nil, field.Errorf("vf", "the device has %d virtual functions, numbered from 0: use one of them, or give an mlx5 device more representors", c.Representors)
	}
	packetised, err := newPattern(traffic, &attributes)
	if err != nil {
		return nil, err
	}
	return &Template{attributes: &attributes, traffic: packetised}, nil
}

// ShareWith makes the template use another's memory where their traffic is the same.
func (t *Template) ShareWith(other *Template) {
	if reflect.DeepEqual(t.traffic, other.traffic) {
		t.traffic = other.traffic
	}
}

// QP is the truth about a queue pair, some of which no real device would tell.
type QP struct {
	Host   string `json:"host" example:"gpu-1"`
	Device string `json:"device" example:"bnxt_re0"`
	rdma.QP
	// RateKbps is the limit that the hardware or the pacer holds, and 0 for none.
	RateKbps           uint32 `json:"rate_kbps" example:"5000000"`
	MaxBurstBytes      uint32 `json:"max_burst_bytes"`
	TypicalPacketBytes uint16 `json:"typical_packet_bytes"`
	// ShaperID names the shaper that the QP shares with others of its process, and ShaperKbps is that one's rate,
	// which a sum of limits counts once. rate_kbps is then the lower of it and the QP's own limit.
	ShaperID   string `json:"shaper_id,omitempty"`
	ShaperKbps uint32 `json:"shaper_kbps,omitempty"`
	// WaitedSeconds is how long any work has waited for the pacer's bucket that it spends from.
	WaitedSeconds float64 `json:"waited_seconds,omitempty"`
	// TxBytes and RxBytes count headers, but no ACKs.
	TxBytes uint64 `json:"tx_bytes" swaggertype:"number"`
	RxBytes uint64 `json:"rx_bytes" swaggertype:"number"`
	// UnshapedBytes is the part of tx_bytes that was sent while rate_kbps was 0.
	UnshapedBytes uint64 `json:"unshaped_bytes" swaggertype:"number"`
	// Modifies counts the commands that carried a rate, refused ones too.
	Modifies uint32 `json:"modifies"`
	// Steps counts the steps of its traffic that the QP has finished.
	Steps uint64 `json:"steps" swaggertype:"number"`
	// StepSeconds is how long those steps took in all. Each counts from when it began, after the rest, to this QP's last byte.
	StepSeconds float64 `json:"step_seconds,omitempty"`
	MTU         uint32  `json:"mtu" example:"4096"`
	MaxSendWR   uint32  `json:"max_send_wr" example:"128"`
	// VF is the virtual function that holds the QP, if one does.
	VF      *int     `json:"vf,omitempty"`
	Traffic *Traffic `json:"traffic,omitempty"`
}

// describe is what a kernel would list of the QP.
func (q *qp) describe() rdma.QP {
	described := rdma.QP{QPN: q.QPN, Class: q.Class, State: q.State, Owner: q.Owner}
	if peer := q.peer; peer != nil {
		described.Peer = &rdma.Peer{Host: peer.device.host, Device: peer.device.info.Name, QPN: peer.QPN}
	}
	return described
}

// view brings the QP up to now, and returns all that is true of it.
func (q *qp) view(now time.Duration) QP {
	q.advance(now)
	limit := q.heldTo()
	view := QP{
		Host:               q.device.host,
		Device:             q.device.info.Name,
		QP:                 q.describe(),
		RateKbps:           limit.RateKbps,
		MaxBurstBytes:      limit.MaxBurstBytes,
		TypicalPacketBytes: limit.TypicalPacketBytes,
		TxBytes:            q.tx.Whole(),
		RxBytes:            q.rx.Whole(),
		UnshapedBytes:      q.unshaped.Whole(),
		Modifies:           q.modifies,
		MTU:                q.MTU,
		MaxSendWR:          q.MaxSendWR,
	}
	if q.Function > 0 {
		view.VF = new(q.Function - 1)
	}
	if b := q.bucket(); b != nil && b.members > 1 {
		view.ShaperID = b.id(q.device)
		view.ShaperKbps = b.rateKbps
	}
	view.WaitedSeconds = q.waited(now).Seconds()
	if q.step != nil {
		view.Steps = q.step.steps
		view.StepSeconds = q.step.total.Seconds()
	}
	if q.traffic != nil {
		view.Traffic = new(q.traffic.Traffic)
	}
	return view
}

// QP returns one QP, or false if there is none of that number.
func (d *Device) QP(qpn uint32) (QP, bool) {
	s := d.lock()
	defer s.mu.Unlock()
	q := d.qps.find(qpn)
	if q == nil {
		return QP{}, false
	}
	s.sync()
	return q.view(s.now), true
}

// CreateQP makes a QP in RESET from a template of the device's card. It fails with an rdma.Errno.
func (d *Device) CreateQP(template *Template) (rdma.QP, error) { return d.create(template, 0) }

// create gives the QP the wanted number, or the next free one if that is 0 or taken.
func (d *Device) create(template *Template, wanted uint32) (rdma.QP, error) {
	s := d.lock()
	defer s.mu.Unlock()
	isFull := len(d.qps.all) >= d.card.QPCapacity()
	if isFull && d.info.Driver != rdma.EFA { // the EFA driver refuses below, with its firmware's own error
		return rdma.QP{}, rdma.ENOMEM
	}

	q := d.newQP(template)
	if wanted != 0 && d.qps.find(wanted) == nil {
		q.QPN = wanted
	}
	if err := d.driver.Create(&q.QP); err != nil {
		return rdma.QP{}, err
	}
	d.admit(s, q)
	return q.describe(), nil
}

// Populate makes like QPs and takes them to a state, as applications did before any agent ran.
func (d *Device) Populate(template *Template, state rdma.QPState, count int) error {
	// All exist before any sends, so that QPs that step together begin with the same step.
	qpns := make([]uint32, count)
	for i := range qpns {
		created, err := d.CreateQP(template)
		if err != nil {
			return err
		}
		qpns[i] = created.QPN
	}
	path := Path(state)
	for _, qpn := range qpns {
		for _, next := range path {
			if err := d.Move(qpn, next); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Device) newQP(template *Template) *qp {
	qpn := d.qps.nextNumber(families[d.info.Driver].lastQPN)
	return &qp{QP: hw.QP{Attributes: template.attributes, State: rdma.Reset, QPN: qpn}, device: d, traffic: template.traffic}
}

// admit adds a QP that the driver has created to the device.
func (d *Device) admit(s *segment, q *qp) {
	d.births++
	q.since = s.now
	q.birth = d.births
	d.qps.add(q)
	s.qps++
	q.joinJob(s)
}

// DestroyQP destroys a QP, and leaves its peer with none. It fails with an rdma.Errno.
func (d *Device) DestroyQP(qpn uint32) error {
	return d.change(qpn, func(s *segment, q *qp) error {
		if err := d.driver.Destroy(&q.QP); err != nil {
			return err
		}
		d.forget(s, q)
		return nil
	})
}

// forget removes a QP that the driver has destroyed, and keeps its last counts for TakeEnded.
func (d *Device) forget(s *segment, q *qp) {
	d.ended = append(d.ended, rdma.QPBytes{QPN: q.QPN, Birth: q.born(), Tx: q.tx.Whole(), Read: q.readBytes()})
	s.disconnect(q)
	q.leaveJob()
	d.qps.remove(q)
	q.leaveBucket(s.now)
	delete(d.reads, q)
	s.qps--
}

// SetTraffic replaces what a QP offers. With nil it falls idle. A step that is under way is dropped.
func (d *Device) SetTraffic(qpn uint32, traffic *Traffic) error {
	return d.change(qpn, func(s *segment, q *qp) error {
		packetised, err := newPattern(traffic, q.Attributes)
		if err != nil {
			return err
		}
		q.leaveJob()
		q.traffic = packetised
		q.pace = 0
		q.joinJob(s)
		s.changed()
		return nil
	})
}

// Disconnect leaves a QP and its peer with none.
func (d *Device) Disconnect(qpn uint32) error {
	return d.change(qpn, func(s *segment, q *qp) error {
		s.disconnect(q)
		return nil
	})
}
