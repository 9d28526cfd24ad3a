// Command bench measures qpacer on a large simulated fleet: real processes, PostgreSQL with default
// durability, and a connection per host, all on loopback. It reads /proc, so it needs Linux.
//
// It prints Markdown tables, and exits 1 only if qpacer gives a wrong answer: a missed target is a
// line of the table.
//
// Start with parts, below. Each part has a file of its name, which starts its fleets with withSystem.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

// settings are the command's flags, and two more that a part may set in its own copy.
type settings struct {
	binary string
	// peer is a shell command that times the system with which qpacer is compared.
	peer   string
	hosts  int
	rounds int
	// steady is how long to watch each steady state.
	steady time.Duration
	parts  []string
	// seed decides where a cluster's jobs run, and what they send.
	seed uint64
	// features is a regular expression for the rows of the part wide.
	features string
	// profiles is a folder for CPU profiles, or "".
	profiles string
	// serveFlags go to the server.
	serveFlags []string
	// twoReplicas starts a second server.
	twoReplicas bool
}

// measurement adds its rows to a table. It fails only if qpacer gives a wrong answer, or cannot be run.
type measurement func(context.Context, settings, *table) error

// parts are what the flag -parts chooses from, in the order in which they run. Each prints one table.
var parts = []struct {
	name    string
	measure measurement
}{
	{"cluster", measureCluster},
	{"one-cluster", measureOneCluster},
	{"fleet", measureFleet},
	{"labels", measureLabels},
	{"scale", measureScale},
	{"one-scale", measureOneScale},
	{"replicas", measureReplicas},
	{"budgets", measureBudgets},
	{"steps", measureSteps},
	{"joins", onEachCard(measureJoins)},
	{"pools", onEachCard(measureWaking, measureLevels)},
	{"history", measureHistory},
	{"wide", measureWide},
}

func main() {
	var s settings
	flag.StringVar(&s.binary, "binary", "bin/qpacer", "the qpacer to measure")
	flag.StringVar(&s.peer, "peer", "", `a shell command to compare with, which prints a line "median: SECONDS s"`)
	flag.IntVar(&s.hosts, "hosts", 1000, "hosts in the full fleet, a multiple of 100; the part scale goes to ten times that")
	flag.IntVar(&s.rounds, "rounds", 5, "how many times to take each measurement, for its median")
	flag.DurationVar(&s.steady, "steady", time.Minute, "how long to watch each steady state")
	flag.Uint64Var(&s.seed, "seed", 1, "picks the jobs of the part cluster")
	flag.StringVar(&s.features, "features", "", "in the part wide, time only the rows that match this regular expression")
	flag.StringVar(&s.profiles, "profiles", "", "a folder in which to save CPU profiles of the measurements")
	partNames := flag.String("parts", "cluster,fleet,labels,scale,replicas,budgets,steps,joins,pools,history,wide", "which parts to run")
	flag.Parse()
	log.SetFlags(log.Ltime)
	s.parts = strings.Split(*partNames, ",")
	if s.hosts < 100 || s.hosts%100 != 0 || s.rounds < 1 {
		log.Fatal("-hosts must be a multiple of 100, and -rounds at least 1")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Hour)
	err := run(ctx, s)
	cancel()
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, s settings) error {
	fmt.Printf("%s\n\n", describeMachine())
	for _, part := range parts {
		if !slices.Contains(s.parts, part.name) {
			continue
		}
		var results table
		if err := part.measure(ctx, s, &results); err != nil {
			return fmt.Errorf("%s: %w", part.name, err)
		}
		fmt.Println(results.String())
	}
	return nil
}
