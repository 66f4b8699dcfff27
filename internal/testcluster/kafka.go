package testcluster

import (
	"testing"

	"github.com/troupe-go/troupe/internal/localkafka"
)

// Kafka is a real cluster that belongs to one test, which may therefore break it. Its nodes count from 1.
type Kafka struct {
	*Cluster
	nodes *localkafka.Cluster
}

// StartKafka runs a cluster of 1 or 3 nodes through scripts/kafka, whose usage text describes the placeholders of
// extraProperties. That takes many seconds, so it skips the test except in a run against real Kafka.
func StartKafka(t testing.TB, nodes int, extraProperties string, javaOptions ...string) *Kafka {
	t.Helper()
	c := Real(t)
	running, err := localkafka.Start(t.TempDir(), nodes, extraProperties, javaOptions...)
	c.check("start Kafka", err)
	t.Cleanup(func() { c.check("stop Kafka", running.Stop()) })
	c.shared, c.brokers = false, running.Brokers
	return &Kafka{c, running}
}

// Addr returns the address of one of a node's ports: slot 2 is @PORT2@ in the extra properties.
func (k *Kafka) Addr(node, slot int) string { return k.nodes.Addr(node, slot) }

// Kill ends a node with SIGKILL.
func (k *Kafka) Kill(node int) { k.t.Helper(); k.check("kill a node", k.nodes.Kill(node)) }

// Term shuts a node down in good order.
func (k *Kafka) Term(node int) { k.t.Helper(); k.check("shut a node down", k.nodes.Term(node)) }

// Up starts a node again, and waits until it serves.
func (k *Kafka) Up(node int) { k.t.Helper(); k.check("start a node", k.nodes.Up(node)) }

// Tool runs one of Kafka's own tools, such as org.apache.kafka.tools.TopicCommand, and returns its standard output.
// It skips the test except in a run against real Kafka.
func Tool(t testing.TB, class string, args ...string) string {
	t.Helper()
	c := Real(t)
	output, err := localkafka.Tool(class, args...)
	c.check("run a tool", err)
	return output
}
