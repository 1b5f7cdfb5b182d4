//go:build linux

// Bench times srtkit side by side with what it replaces, and prints one table.
// `make bench` runs it. Its arguments, if any, pick rows by part of their names.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

// A variant is one way to do a row's work.
type variant struct {
	name   string
	repeat int // calls in each round
	run    func()
}

// A row compares its first variant, srtkit, with the others.
type row struct {
	name     string
	rounds   int
	variants func(*fixture) []variant
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func panicOnError(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func main() {
	if len(os.Args) > 1 && childModes[os.Args[1]] != nil {
		childModes[os.Args[1]](os.Args[2:])
		return
	}
	fx := newFixture()
	defer fx.close()
	const columns = "%-52s %12s  %-22s %12s  %s\n"
	fmt.Printf(columns, "work", "srtkit", "against", "time", "its time / srtkit's")
	isSelected := func(name string) bool {
		return len(os.Args) == 1 || slices.ContainsFunc(os.Args[1:], func(part string) bool { return strings.Contains(name, part) })
	}
	if isSelected("memory") {
		defer printMemoryRows(fx)
	}
	for _, r := range rows {
		if !isSelected(r.name) {
			continue
		}
		variants := r.variants(fx)
		times := measureMedians(variants, r.rounds)
		work, ours := r.name, formatDuration(times[0])
		for i, s := range variants[1:] {
			fmt.Printf(columns, work, ours, s.name, formatDuration(times[i+1]), fmt.Sprintf("%.2f", float64(times[i+1])/float64(times[0])))
			work, ours = "", ""
		}
	}
}

// startTime is when the clock started. A variant resets it to leave its set-up out.
var startTime time.Time

// measureMedians takes the variants in turn, so that a busy moment falls on all of them.
func measureMedians(variants []variant, rounds int) []time.Duration {
	samples := make([][]time.Duration, len(variants))
	for range rounds {
		for i, s := range variants {
			for range s.repeat {
				startTime = time.Now()
				s.run()
				samples[i] = append(samples[i], time.Since(startTime))
			}
		}
	}
	var result []time.Duration
	for _, s := range samples {
		slices.Sort(s)
		result = append(result, s[len(s)/2])
	}
	return result
}

func formatDuration(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }
