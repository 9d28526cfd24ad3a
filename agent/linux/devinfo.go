package linux

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"qpacer/internal/inventory"
)

const maxStderrBytes = 200

var errToolHangs = errors.New("ibv_devinfo did not finish")

// devinfo runs ibv_devinfo, as only a driver's provider in rdma-core knows how to ask for its pacing
// capabilities. If the tool exits with a failure, the result still holds what it printed.
func devinfo(ctx context.Context, timeout time.Duration) (inventory.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stdout := boundedBuffer{limit: inventory.MaxInputBytes + 1, whenFull: cancel}
	stderr := boundedBuffer{limit: maxStderrBytes, whenFull: func() {}}
	cmd := exec.CommandContext(ctx, "ibv_devinfo", "-v")
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second // for a child that outlives the tool and holds its pipes
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "QPACER_") })

	runErr := cmd.Run()
	switch {
	case errors.Is(runErr, exec.ErrNotFound):
		return inventory.Result{}, errors.New("ibv_devinfo is not on PATH: install ibverbs-utils or libibverbs-utils")
	case len(stdout.data) > inventory.MaxInputBytes:
		return inventory.Result{}, fmt.Errorf("ibv_devinfo printed more than %d MiB", inventory.MaxInputBytes>>20)
	case runErr != nil && ctx.Err() != nil:
		return inventory.Result{}, fmt.Errorf("%w within %s", errToolHangs, timeout)
	}
	result, err := inventory.Read(stdout.data)
	switch {
	case runErr != nil:
		return result, fmt.Errorf("ibv_devinfo failed (%w): %q", runErr, bytes.TrimSpace(stderr.data))
	case len(bytes.TrimSpace(stdout.data)) == 0:
		return inventory.Result{}, nil
	case err != nil:
		return inventory.Result{}, fmt.Errorf("the output of ibv_devinfo: %w", err)
	case len(result.Warnings) > 0:
		return result, errors.New(result.Warnings[0])
	}
	return result, nil
}

// boundedBuffer keeps the first bytes that are written to it and drops the rest.
type boundedBuffer struct {
	data  []byte
	limit int
	// whenFull is called at each write once the buffer is full.
	whenFull func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:min(len(p), b.limit-len(b.data))]...)
	if len(b.data) == b.limit {
		b.whenFull()
	}
	return len(p), nil
}
