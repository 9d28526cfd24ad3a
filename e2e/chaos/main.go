// Chaos runs two servers, PostgreSQL and a simulated fleet as real processes under seeded faults, records
// what clients and devices saw, and checks that history. docs/chaos.md describes the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"qpacer/e2e/chaos/history"
)

// maxFaults keeps a run under about half an hour, and its history in memory.
const maxFaults = 1000

type options struct {
	faults        int
	seed          uint64
	binary, plant string
}

func main() {
	log.SetFlags(0)
	var o options
	flag.IntVar(&o.faults, "faults", 20, "how many faults to inject, about one every two seconds")
	flag.Uint64Var(&o.seed, "seed", 1, "the seed of the faults' schedule and the clients' choices")
	flag.StringVar(&o.binary, "binary", "bin/qpacer", "the qpacer to test")
	flag.StringVar(&o.plant, "plant", "", "test a build with this bug instead, and succeed only if it is caught: "+strings.Join(plantNames(), ", "))
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.run(ctx)
	stop()
	if err != nil {
		log.Fatal("chaos: ", err)
	}
}

func (o options) run(ctx context.Context) error {
	bug, planted := plants[o.plant]
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag: see -help", flag.Arg(0))
	case o.faults < 0 || o.faults > maxFaults:
		return fmt.Errorf("-faults: give 0 to %d", maxFaults)
	case o.plant != "" && !planted:
		return fmt.Errorf("-plant: use one of %s", strings.Join(plantNames(), ", "))
	}
	if _, err := os.Stat(o.binary); err != nil && !planted {
		return fmt.Errorf("-binary: %w: run make build", err)
	}
	dir, err := os.MkdirTemp("", "qpacer-chaos-")
	if err != nil {
		return err
	}
	if planted {
		if o.binary, err = bug.build(ctx, dir); err != nil {
			return errors.Join(err, os.RemoveAll(dir))
		}
	}
	if err := o.test(ctx, dir); err != nil {
		return fmt.Errorf("%w\nThe logs are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

func (o options) test(ctx context.Context, dir string) error {
	faults := schedule(o.faults, o.seed)
	record, err := play(ctx, dir, o, faults)
	if err != nil {
		return err
	}
	results := record.Check()
	report(os.Stdout, o, faults, record, results)
	if err := o.verdict(results); err != nil {
		text, _ := json.Marshal(record.History) // plain data, which cannot fail
		return errors.Join(err, os.WriteFile(filepath.Join(dir, "history.json"), text, 0o600))
	}
	return nil
}

func (o options) verdict(results []history.Result) error {
	if bug, planted := plants[o.plant]; planted {
		if !slices.ContainsFunc(results, func(r history.Result) bool { return r.Check == bug.caughtBy && len(r.Violations) > 0 }) {
			return fmt.Errorf("the %s check missed the planted bug: try more faults", bug.caughtBy)
		}
		fmt.Printf("\nThe %s check caught the planted bug.\n", bug.caughtBy)
		return nil
	}
	var failures []error
	for _, result := range results {
		if !result.Passed() {
			failures = append(failures, fmt.Errorf("the %s check examined %d things and found %d violations", result.Check, result.Examined, len(result.Violations)))
		}
	}
	return errors.Join(failures...)
}
