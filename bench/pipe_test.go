package main

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheCommandAndKcatWriteTheWholeTopicToAPipe(t *testing.T) {
	if _, err := exec.LookPath(kcat.program); err != nil {
		t.Skip("needs kcat")
	}
	out := runSmall(t, "pipe", "-workloads=headers")
	for _, c := range []client{troupeCommand, kcat, kcatTuned} {
		if !strings.Contains(out, "| "+c.name+" ") {
			t.Errorf("%s has no row in:\n%s", c.name, out)
		}
	}
}
