package main

import (
	"strings"
	"testing"
)

func TestBothClientsReadWhatWasProducedOverTLS(t *testing.T) {
	out := runSmall(t, "tls", "-workloads=headers", "-clients="+troupeEach.name+","+franz.name)
	if !strings.Contains(out, "| "+troupeEach.name+" ") || !strings.Contains(out, "| "+franz.name+" ") {
		t.Fatalf("a client has no row in:\n%s", out)
	}
}
