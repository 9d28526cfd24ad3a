package wire

import (
	"cmp"

	"qpacer/policy"
	"qpacer/rdma"
)

// QP is a queue pair, its limit and its traffic.
type QP struct {
	Host   string `json:"host" example:"gpu-1"`
	Device string `json:"device" example:"bnxt_re0"`
	rdma.QP
	// TxKbps and RxKbps include headers, and are null until measured and while the QP is stale.
	TxKbps *rdma.Kbps `json:"tx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	RxKbps *rdma.Kbps `json:"rx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	// LinkTxKbps is what leaves by the QP's link, where that is not tx_kbps: the pacer counts a READ's data for the reader.
	LinkTxKbps *rdma.Kbps `json:"link_tx_kbps,omitempty" swaggertype:"integer"`
	// Estimated is set where those rates come from counts of packets, as on a real host.
	Estimated bool `json:"estimated"`
	// Stale is set while the QP's host is cut off.
	Stale  bool          `json:"stale"`
	Shaper policy.Shaper `json:"shaper"`
}

// Usage is the traffic of the QPs that have one value of a label.
type Usage struct {
	// Value is "" for QPs without the label.
	Value string `json:"value" example:"train"`
	QPs   int    `json:"qps"`
	// TxKbps and RxKbps are sums over the MeasuredQPs, and null if there are none.
	TxKbps      *rdma.Kbps `json:"tx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	RxKbps      *rdma.Kbps `json:"rx_kbps" swaggertype:"integer" extensions:"x-nullable"`
	MeasuredQPs int        `json:"measured_qps"`
	// Estimated is set if the rates of some measured QPs come from counts of packets.
	Estimated bool `json:"estimated"`
	// StaleQPs are on hosts that are cut off or unverified. They are not measured, and their limits are as last reported.
	StaleQPs int `json:"stale_qps"`
	// LimitedQPs have a limit in force, and LimitKbps is the sum of those limits.
	LimitedQPs int       `json:"limited_qps"`
	LimitKbps  rdma.Kbps `json:"limit_kbps" swaggertype:"integer"`
	// ResidualQPs are those of LimitedQPs whose limit was lifted, but which keep a shaper that their device cannot remove.
	ResidualQPs int `json:"residual_qps"`
}

// Add adds the figures of other QPs to u.
func (u *Usage) Add(other Usage) {
	u.TxKbps = sumOfKnown(u.TxKbps, other.TxKbps)
	u.RxKbps = sumOfKnown(u.RxKbps, other.RxKbps)
	u.QPs += other.QPs
	u.MeasuredQPs += other.MeasuredQPs
	u.Estimated = u.Estimated || other.Estimated
	u.StaleQPs += other.StaleQPs
	u.LimitedQPs += other.LimitedQPs
	u.LimitKbps += other.LimitKbps
	u.ResidualQPs += other.ResidualQPs
}

// Comparable reports whether TxKbps and LimitKbps are both sums over all the QPs.
func (u Usage) Comparable() bool { return u.MeasuredQPs == u.QPs && u.LimitedQPs == u.QPs }

// sumOfKnown takes nil for a rate that is not known, and returns nil only if neither is.
func sumOfKnown(a, b *rdma.Kbps) *rdma.Kbps {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return new(*a + *b)
}
