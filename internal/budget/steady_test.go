package budget

import "qpacer/rdma"

// Want is what a Demand makes of traffic that has long been steady.
func Want(previous, sent, limit rdma.Kbps) rdma.Kbps {
	d := Wanting(previous)
	d.Judge(1, Sending{Length: 1, Limit: limit, Mean: sent}, Memory{})
	return d.Want()
}

func Dozes(want, _, _ rdma.Kbps) bool { return want != Hungry }

func Woke(sent, limit rdma.Kbps) bool {
	return Sending{Length: 1, Limit: limit, Mean: sent}.fillsLimit()
}
