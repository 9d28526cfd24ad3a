package linux

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"qpacer/rdma"
)

// shaperDir is the directory in which bnxt_re has a file for each of a device's QPs.
type shaperDir string

func shapersOf(debugfs string, device deviceDir) shaperDir {
	return shaperDir(filepath.Join(debugfs, "bnxt_re", device.busAddress(), "QPs"))
}

func (dir shaperDir) check() error {
	if _, err := os.Stat(string(dir)); err != nil {
		return fmt.Errorf("%w: it takes a mounted debugfs, and root or CAP_DAC_READ_SEARCH", err)
	}
	return nil
}

// changedAt moves when a QP is destroyed. It is zero where there is no such directory.
func (dir shaperDir) changedAt() time.Time {
	info, err := os.Stat(string(dir))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// hasQPFrom reports whether a QP was made after some time, and is still there. That costs no firmware command.
func (dir shaperDir) hasQPFrom(since time.Time) bool {
	files, _ := os.ReadDir(string(dir)) // a listing logs why not
	return slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		info, err := file.Info()
		return err == nil && info.ModTime().After(since)
	})
}

// read fails with fs.ErrNotExist for a QP that has been destroyed. Its other errors leave out the QP,
// so that they stay the same as QPs come and go.
func (dir shaperDir) read(qpn uint32) (rdma.ShaperState, error) {
	text, err := os.ReadFile(filepath.Join(string(dir), fmt.Sprintf("%#x", qpn)))
	if errors.Is(err, fs.ErrNotExist) {
		return rdma.ShaperState{}, err
	}
	if err != nil {
		return rdma.ShaperState{}, fmt.Errorf("read the files in %s: %w", dir, errors.Unwrap(err))
	}
	state, ok := parseShaper(string(text))
	if !ok {
		return state, fmt.Errorf("the files in %s show no rate limit: this kernel's bnxt_re may have none", dir)
	}
	return state, nil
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
	isRate := rateErr == nil && hasUnit
	fits32Bits := math.MinInt32 <= rate && rate <= math.MaxUint32
	if err != nil || !isRate || !fits32Bits {
		return rdma.ShaperState{}, false
	}
	// The driver prints its unsigned rate as a signed number.
	return rdma.ShaperState{Allocated: allocated != 0, RateKbps: uint32(rate)}, true
}
