// Chaos runs two servers, PostgreSQL and a simulated fleet as real processes under seeded faults, records
// what clients and devices saw, and checks that history. docs/internals/chaos.md describes the method.
//
// Start with play, in run.go, and with the list of faults in kinds.go. The checks are in package history.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"qpacer/e2e/chaos/history"
	"qpacer/internal/plumbing/testtool"
)

// maxFaults keeps a run under about half an hour, and its history in memory.
const maxFaults = 1000

// options are the command's flags.
type options struct {
	faults int
	seed   uint64
	// only is a regular expression for the names of the faults to inject.
	only string
	// plant names a bug to build into the product, or is "".
	plant string
}

func main() {
	log.SetFlags(0)
	var o options
	flag.IntVar(&o.faults, "faults", len(kinds), "how many faults to inject, about one every two seconds; the default is one of each kind")
	flag.Uint64Var(&o.seed, "seed", 1, "the seed of the faults' schedule and the clients' choices")
	flag.StringVar(&o.only, "only", "", "inject only the faults whose names match this regular expression")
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
	chosen, err := o.kinds(bug)
	if err != nil {
		return err
	}

	dir, err := os.MkdirTemp("", "qpacer-chaos-")
	if err != nil {
		return err
	}
	binary, err := build(ctx, dir, bug)
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	faults := schedule(chosen, o.faults, o.seed)
	if err := o.test(ctx, binary, dir, faults); err != nil {
		return fmt.Errorf("%w\nThe logs are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

// kinds returns the faults to inject. For a planted bug those are, by default, the ones that bring it out.
func (o options) kinds(bug *plant) ([]kind, error) {
	if bug != nil {
		o.only = cmp.Or(o.only, bug.shownBy)
	}
	only, err := regexp.Compile(o.only)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	chosen := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !only.MatchString(k.name) })

	clockSteps := slices.IndexFunc(chosen, func(k kind) bool { return k.name == databaseClockSteps })
	if clockSteps >= 0 && libfaketime() == "" {
		if !testtool.MaySkip() {
			return nil, errors.New("libfaketime is not installed, and this run may leave out no fault")
		}
		log.Printf("Leaving out %s: that needs libfaketime (apt install libfaketime).", databaseClockSteps)
		chosen = slices.Delete(chosen, clockSteps, clockSteps+1)
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-only: %q matches no fault: docs/internals/chaos.md lists them", o.only)
	}
	return chosen, nil
}

// test plays the faults, and reports. After a failure it saves the history beside the logs.
func (o options) test(ctx context.Context, binary, dir string, faults []fault) error {
	record, err := play(ctx, binary, dir, o, faults)
	if err != nil {
		return err
	}
	results := append(record.Check(), record.usage)
	report(os.Stdout, o, faults, record, results)
	if err := o.verdict(results); err != nil {
		text, _ := json.Marshal(record.History) // plain data, which cannot fail
		return errors.Join(err, os.WriteFile(filepath.Join(dir, "history.json"), text, 0o600))
	}
	return nil
}

// verdict is nil if every check passed or, with a planted bug, if the bug's own check failed.
func (o options) verdict(results []history.Result) error {
	if bug, planted := plants[o.plant]; planted {
		caught := slices.ContainsFunc(results, func(r history.Result) bool { return r.Check == bug.caughtBy && len(r.Violations) > 0 })
		if !caught {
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
