package main

import (
	"regexp"
	"testing"
)

// The suite checks each run's totals itself.
func TestBothClientsDoEachKindOfSweepCase(t *testing.T) {
	out := runSmall(t, "sweep", "-workloads=transactional,far,actors,typed,stream,send-far")
	if rows := regexp.MustCompile(`(?m)^\| (read|send) .* \d+\.\d\dx `).FindAllString(out, -1); len(rows) != 6 {
		t.Fatalf("%d of 6 cases have a ratio in:\n%s", len(rows), out)
	}
}
