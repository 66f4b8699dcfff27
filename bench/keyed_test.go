package main

import (
	"strings"
	"testing"
)

// The clients check each key's count at every record, also after the restarts.
func TestTheKeyedSuiteCountsRestartsAndRestores(t *testing.T) {
	out := runSmall(t, "keyed", "-clients="+keyedDisk.name)
	if !strings.Contains(out, "| verdict ") || strings.Contains(out, "NaN") || strings.Contains(out, "Inf") {
		t.Errorf("no verdict in:\n%s", out)
	}
}
