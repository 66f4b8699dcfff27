package main

import (
	"strings"
	"testing"
)

func TestTheSuitesOfHandlersReadEverythingAndJudgeTheirTargets(t *testing.T) {
	for _, suite := range []string{"daily", "concurrency", "share", "isolation", "parking", "parked"} {
		if out := runSmall(t, suite); !strings.Contains(out, "| verdict ") || strings.Contains(out, "NaN") {
			t.Errorf("no verdict in:\n%s", out)
		}
	}
}
