package main

import (
	"fmt"
	"io"
	"runtime"

	"qpacer/e2e/chaos/history"
	"qpacer/internal/stream"
)

const violationsShown = 5

// report prints a run's figures as Markdown, for docs/internals/chaos.md.
func report(w io.Writer, o options, faults []fault, r *record, results []history.Result) {
	args := fmt.Sprintf("-faults %d -seed %d", o.faults, o.seed)
	if o.only != "" {
		args += fmt.Sprintf(" -only %q", o.only)
	}
	if o.plant != "" {
		args += " -plant " + o.plant
	}
	fmt.Fprintf(w, "\n`make chaos ARGS='%s'`, on %d cores (%s/%s): %.0f s under faults, converged %.1f s after the last was healed.\n\n",
		args, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, r.healed.Seconds(), (r.converged - r.healed).Seconds())

	fmt.Fprint(w, "| Check | Examined | Violations |\n|---|---|---|\n")
	for _, result := range results {
		fmt.Fprintf(w, "| %s | %s | %d |\n", result.Check, result.Summary, len(result.Violations))
	}

	fmt.Fprint(w, "\n| Fault | Injected | Longer than the lease |\n|---|---|---|\n")
	injected := map[string]int{}
	long := map[string]int{}
	for _, f := range faults {
		injected[f.name]++
		if f.lasts > stream.LeaseDefault {
			long[f.name]++
		}
	}
	for _, k := range kinds {
		if injected[k.name] > 0 {
			fmt.Fprintf(w, "| %s | %d | %d |\n", k.name, injected[k.name], long[k.name])
		}
	}

	for _, result := range results {
		for _, violation := range result.Violations[:min(len(result.Violations), violationsShown)] {
			fmt.Fprintf(w, "\n%s: %s\n", result.Check, violation)
		}
	}
}
