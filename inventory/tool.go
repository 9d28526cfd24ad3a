package inventory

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
)

// tool is a command whose output Read takes.
type tool struct {
	name      string
	arguments []string
	// packages say where to get it.
	packages string
}

var (
	devinfoTool = tool{"ibv_devinfo", []string{"-v"}, "ibverbs-utils or libibverbs-utils"}
	qpTool      = tool{"rdma", []string{"-j", "resource", "show", "qp"}, "iproute2 or iproute"}
)

const maxStderrBytes = 200

// read runs the tool. If it exits with a failure, the result still holds what it printed.
func (t tool) read(ctx context.Context, timeout time.Duration) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stdout := boundedBuffer{limit: MaxInputBytes + 1, whenFull: cancel}
	stderr := boundedBuffer{limit: maxStderrBytes, whenFull: func() {}}
	cmd := exec.CommandContext(ctx, t.name, t.arguments...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	cmd.WaitDelay = time.Second // for a child that outlives the tool and holds its pipes
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "QPACER_") })

	runErr := cmd.Run()
	switch {
	case errors.Is(runErr, exec.ErrNotFound):
		return Result{}, fmt.Errorf("%s is not on PATH: install %s", t.name, t.packages)
	case len(stdout.data) > MaxInputBytes:
		return Result{}, fmt.Errorf("%s printed more than %d MiB", t.name, MaxInputBytes>>20)
	case runErr != nil && ctx.Err() != nil:
		return Result{}, fmt.Errorf("%s did not finish within %s", t.name, timeout)
	}
	result, err := Read(stdout.data)
	switch {
	case runErr != nil:
		return result, fmt.Errorf("%s failed (%w): %q", t.name, runErr, bytes.TrimSpace(stderr.data))
	case len(bytes.Trim(stdout.data, "[]{}, \n")) == 0: // nothing to list
		return Result{}, nil
	case err != nil:
		return Result{}, fmt.Errorf("the output of %s: %w", t.name, err)
	}
	return result, nil
}

// boundedBuffer keeps the first bytes that are written to it and drops the rest.
type boundedBuffer struct {
	data     []byte
	limit    int
	whenFull func()
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p[:min(len(p), b.limit-len(b.data))]...)
	if len(b.data) == b.limit {
		b.whenFull()
	}
	return len(p), nil
}
