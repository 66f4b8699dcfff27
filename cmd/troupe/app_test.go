package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
)

func TestCommandsTakeAnApplicationsFile(t *testing.T) {
	s := newShell(t, 1)
	s.Feed(3)
	s.Commit(s.Group, s.Topic, 0, 1, "")
	missing, letters := s.Name("missing"), s.Cluster.Topic(1)
	s.Fill(letters, 1, 1) // which is no dead letter
	file := configFile(t, fmt.Sprintf(`
brokers: ['${TROUPE_UNSET:-%s}']
consumers:
  billing: {group: %s, topics: [%s], failure: {dead_letter_topic: %s}}
  shipping: {group: %[2]s-2, topics: [%[5]s]}
tasks:
  expiry: {max_restarts: 10}
`, s.brokers(), s.Group, s.Topic, letters, missing))

	s.run("check", "-c", file, "--offline").exits(0, "valid")
	s.run("check", "-c", file).exits(exitFailed, "consumer billing", "ok topic "+s.Topic, "consumer shipping", "FAIL topic "+missing)
	s.run("check", "-c", file, "--consumer", "billing").exits(0, "1 committed offset")
	s.run("topics", "-c", file).exits(0, s.Topic)
	s.run("groups", "show", "-c", file).exits(exitUsage, "--consumer")
	s.run("groups", "show", "-c", file, "--consumer", "billing").exits(0, s.Topic)
	s.run("consume", "-c", file, "--consumer", "biling").exits(exitUsage, "it has billing, shipping")
	s.run("topics", "--consumer", "billing").exits(exitUsage, "needs --config")
	read := s.run("consume", "-c", file, "--consumer", "billing", "--from", "earliest", "--exit").exits(0)
	rig.Equal(t, "records", strings.Count(read.stdout, "\n"), 3)
	if listed := s.run("dlq", "list", "-c", file, "--group", s.Group); !strings.Contains(listed.stdout+listed.stderr, letters) {
		t.Errorf("the group's own dead-letter topic was not read:\n%s%s", listed.stdout, listed.stderr)
	}
	failsAt(t, "brokers: [a:1]\nconsumers: {billing: {topics: [a], ordering: odd}}", "config", "consumers.billing.ordering")
}
