package main

import (
	"strings"
	"testing"
)

// The suites fail by themselves if a topic lacks a record, or one never reaches its handler.
func TestProduceAndLatencySuitesCompareBothClients(t *testing.T) {
	for _, args := range [][]string{{"produce", "-workloads=headers,zstd"}, {"latency"}} {
		if out := runSmall(t, args...); !strings.Contains(out, "| troupe ") || !strings.Contains(out, "| franz-go ") {
			t.Errorf("a client has no row in:\n%s", out)
		}
	}
}
