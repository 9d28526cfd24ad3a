//go:build !linux

package kernel

import (
	"errors"

	"github.com/mdlayher/netlink"
)

var errNotLinux = errors.New("RDMA devices are reached only on Linux")

// system stands in for a kernel where there is no Linux.
type system struct{}

// System returns calls that all fail.
func System() Calls { return system{} }

func (system) Netlink(netlink.Message) ([]netlink.Message, error) { return nil, errNotLinux }
func (system) Descriptors(int, uint64) ([]Descriptor, error)      { return nil, errNotLinux }
func (system) SameFile(_, _ Descriptor) bool                      { return false }
func (system) Guard() error                                       { return errNotLinux }
func (system) Borrow(Descriptor, uint64) (File, error)            { return nil, errNotLinux }
