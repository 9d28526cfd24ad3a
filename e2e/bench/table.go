package main

import (
	"fmt"
	"log"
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

// judge adds a result, and says whether it met its target.
func (t *table) judge(measure, result, target string, met bool) {
	verdict := "**missed**"
	if met {
		verdict = "met"
	}
	t.add(measure, result, target, verdict)
}

// add also logs the row, as a table is printed only when its part has ended.
func (t *table) add(cells ...string) {
	t.rows = append(t.rows, "| "+strings.Join(cells, " | ")+" |")
	log.Print(t.rows[len(t.rows)-1])
}

// ratio judges a time, which may be at most so many times a base. A base of 0 was not measured, and sets no target.
func (t *table) ratio(measure string, took time.Duration, baseName string, base time.Duration, most float64) {
	if base == 0 {
		t.note(measure, formatTime(took))
		return
	}
	times := float64(took) / float64(base)
	result := fmt.Sprintf("%s, %.2f x %s (%s)", formatTime(took), times, baseName, formatTime(base))
	t.judge(measure, result, fmt.Sprintf("%g x", most), times <= most)
}

func formatTime(d time.Duration) string {
	switch {
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case d >= 10*time.Millisecond:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
}
