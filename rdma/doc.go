// Package rdma is the vocabulary that every other package shares: rates, labels, queue pairs,
// device capabilities, counters and NVMe queue depth. It does no I/O and reads no clock.
package rdma
