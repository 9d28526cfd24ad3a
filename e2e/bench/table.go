package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
)

// table gathers results as Markdown.
type table struct{ rows []string }

func (t *table) String() string {
	return "| measure | result | target | |\n|---|---|---|---|\n" + strings.Join(t.rows, "\n") + "\n"
}

// note adds a result that has no target.
func (t *table) note(measure, result string) { t.add(measure, result, "", "") }

func (t *table) judge(measure, result, target string, met bool) {
	verdict := "**missed**"
	if met {
		verdict = "met"
	}
	t.add(measure, result, target, verdict)
}

func (t *table) add(cells ...string) {
	t.rows = append(t.rows, "| "+strings.Join(cells, " | ")+" |")
	log.Print(t.rows[len(t.rows)-1])
}

// ratio judges a time against another, which is 0 if it was not measured.
func (t *table) ratio(measure string, took time.Duration, of string, base time.Duration, most float64) {
	if base == 0 {
		t.note(measure, spell(took))
		return
	}
	times := float64(took) / float64(base)
	t.judge(measure, fmt.Sprintf("%s, %.2f x %s (%s)", spell(took), times, of, spell(base)), fmt.Sprintf("%g x", most), times <= most)
}

func spell(d time.Duration) string {
	switch {
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case d >= 10*time.Millisecond:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
}

// median takes a measurement so many times.
func median(rounds int, measure func(round int) (time.Duration, error)) (time.Duration, error) {
	times := make([]time.Duration, rounds)
	for round := range times {
		var err error
		times[round], err = measure(round)
		if err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return times[rounds/2], nil
}

// mean times an action that is too quick to time once.
func mean(repeats int, action func() error) (time.Duration, error) {
	started := time.Now()
	for range repeats {
		if err := action(); err != nil {
			return 0, err
		}
	}
	return time.Since(started) / time.Duration(repeats), nil
}
