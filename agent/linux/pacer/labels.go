package pacer

import (
	"fmt"
	"maps"
	"slices"

	"qpacer/agent/linux/owner"
	"qpacer/rdma"
)

// maxLabels leaves room for those of the owner.
const maxLabels = 32

// checkLabels accepts labels that a process may give itself.
func checkLabels(labels rdma.Labels) error {
	if len(labels) > maxLabels || len(labels.Set()) > maxLabelBytes {
		return fmt.Errorf("that is too many labels: the most is %d, in %d bytes", maxLabels, maxLabelBytes)
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if key == owner.Tenant || slices.Contains(owner.TenantSources, key) {
			return fmt.Errorf("the agent sets %q from what the kernel says of a process: choose another key", key)
		}
	}
	return labels.Check()
}

// withLabels adds a process's own labels to those of its owner.
func withLabels(owners rdma.LabelSet, own rdma.Labels) rdma.LabelSet {
	if len(own) == 0 {
		return owners
	}
	all := maps.Clone(own)
	maps.Insert(all, owners.All)
	return all.Set()
}
