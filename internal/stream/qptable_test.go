package stream

import (
	"slices"
	"testing"
)

func TestPartOfQPNsIsASliceOfThemAll(t *testing.T) {
	qpns := QPNs{2, 3, 9, 1, 20, 4}
	all := slices.Collect(qpns.All)
	for skip := range len(all) + 1 {
		for count := range len(all) - skip + 1 {
			if got := slices.Collect(qpns.Part(skip, count).All); !slices.Equal(got, all[skip:skip+count]) {
				t.Errorf("Part(%d, %d) = %v of %v", skip, count, got, all)
			}
		}
	}
}
