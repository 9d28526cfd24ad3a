// Package faults tests the whole system, in one process, under one named fault at a time. The chaos
// run mixes them.
package faults

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"testing"
	"time"

	"qpacer/control"
	"qpacer/e2e/testrig"
	"qpacer/internal/plumbing/postgres"
)

const (
	adminToken = testrig.AdminToken
	bnxt, mlx5 = "bnxt_re0", "mlx5_0"
)

// brisk shortens the time-outs that these tests wait out, and leaves room for a busy machine.
var brisk = control.Timing{Lease: 6 * time.Second, Remigrate: 500 * time.Millisecond}

// cluster listens on TCP, unlike postgrestest's, so that a proxy can stand before it.
var cluster *postgres.Server

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) error {
	// The tests mostly wait for leases, so more of them can run than there are cores.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "qpacer-faults-")
	if err != nil {
		return err
	}
	cluster, err = postgres.Start(context.Background(), dir, postgres.ListenTCP(0), postgres.Setting("fsync", "off"), postgres.Setting("max_connections", "400"))
	if err == nil {
		m.Run()
		err = cluster.Stop()
	}
	return errors.Join(err, os.RemoveAll(dir))
}
