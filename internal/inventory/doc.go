// Package inventory learns what RDMA devices a real host has. [Read] takes the output of rdma-core's
// ibv_devinfo and iproute2's rdma as people paste it. [Sysfs] takes a device's files.
//
// Read starts in read.go: split.go takes off what remote shells add, and then each line goes to devinfo.go (ibv_devinfo),
// summary.go (ibstat), or record.go and json.go (rdma). The package keeps no state, so any goroutine may call it.
//
// What a source does not say stays unknown: nil, "" or [rdma.UnknownDriver].
package inventory
