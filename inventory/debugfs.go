package inventory

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"qpacer/rdma"
)

// readShapers reads bnxt_re's file on each QP. It returns those that it could read, even with an error.
func readShapers(debugfs, busAddress string, qps []rdma.QP) (map[uint32]rdma.ShaperState, error) {
	dir := filepath.Join(debugfs, "bnxt_re", busAddress, "QPs")
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("%w: it takes a mounted debugfs, and root or CAP_DAC_READ_SEARCH", err)
	}
	shapers := make(map[uint32]rdma.ShaperState, len(qps))
	var problem error
	for _, qp := range qps {
		text, err := os.ReadFile(filepath.Join(dir, fmt.Sprintf("%#x", qp.QPN)))
		if errors.Is(err, fs.ErrNotExist) { // destroyed since it was listed
			continue
		}
		// The errors leave out the QP, so that they stay the same as QPs come and go.
		if err != nil {
			problem = fmt.Errorf("read the files in %s: %w", dir, errors.Unwrap(err))
		} else if state, ok := parseShaper(string(text)); ok {
			shapers[qp.QPN] = state
		} else {
			problem = fmt.Errorf("the files in %s show no rate limit: this kernel's bnxt_re may have none", dir)
		}
	}
	return shapers, problem
}

func parseShaper(text string) (rdma.ShaperState, bool) {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		values[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	allocated, err := strconv.ParseUint(values["shaper allocated"], 10, 8)
	digits, hasUnit := strings.CutSuffix(values["rate limit"], " kbps")
	rate, rateErr := strconv.ParseInt(digits, 10, 64)
	if err != nil || rateErr != nil || !hasUnit || rate < math.MinInt32 || rate > math.MaxUint32 {
		return rdma.ShaperState{}, false
	}
	// The driver prints its unsigned rate as a signed number.
	return rdma.ShaperState{Allocated: allocated != 0, RateKbps: uint32(rate)}, true
}
