package main

import (
	"strings"
	"testing"
)

func TestPrometheusSuiteComparesAScrapedClientWithAPlainOne(t *testing.T) {
	if out := runSmall(t, "prometheus", "-workloads=tiny"); !strings.Contains(out, "| "+troupeScraped.name+" ") || !strings.Contains(out, "at most +5%") {
		t.Fatalf("a row is missing in:\n%s", out)
	}
}
