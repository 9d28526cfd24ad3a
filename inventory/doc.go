// Package inventory learns what RDMA devices a real host has. [Read] takes the output of rdma-core's
// ibv_devinfo and iproute2's rdma as people paste it. [Host] observes the machine that it runs on,
// through sysfs and the same two tools, and changes nothing there.
//
// What a source does not say stays unknown: nil, "" or [rdma.UnknownDriver].
package inventory
