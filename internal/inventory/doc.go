// Package inventory learns what RDMA devices a real host has. [Read] takes the output of rdma-core's
// ibv_devinfo and iproute2's rdma as people paste it. [Sysfs] takes a device's files.
//
// What a source does not say stays unknown: nil, "" or [rdma.UnknownDriver].
package inventory
