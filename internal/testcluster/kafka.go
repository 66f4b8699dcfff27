package testcluster

import (
	"bytes"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// portsPerNode is how many ports scripts/kafka sets aside for each node.
const portsPerNode = 10

// Kafka is a real cluster that belongs to one test, which may therefore break it. Its nodes count from 1.
type Kafka struct {
	*Cluster
	env       []string
	firstPort int
}

// StartKafka runs a cluster of 1 or 3 nodes through scripts/kafka, whose usage text describes the placeholders of
// extraProperties. That takes many seconds, so it skips the test except in a run against real Kafka.
func StartKafka(t testing.TB, nodes int, extraProperties string, javaOptions ...string) *Kafka {
	t.Helper()
	k := &Kafka{Cluster: Real(t), firstPort: freePorts(t, nodes*portsPerNode)}
	k.shared = false
	dir := t.TempDir()
	properties := filepath.Join(dir, "extra.properties")
	k.check("write the broker properties", os.WriteFile(properties, []byte(extraProperties), 0o600))
	k.env = []string{
		"TROUPE_KAFKA_DIR=" + dir,
		"TROUPE_KAFKA_PORT=" + strconv.Itoa(k.firstPort),
		"TROUPE_KAFKA_PROPERTIES=" + properties,
		"TROUPE_KAFKA_JAVA_OPTS=" + strings.Join(javaOptions, " "),
	}
	t.Cleanup(func() { script(t, k.env, "stop") })
	k.brokers = strings.Split(strings.TrimSpace(script(t, k.env, "start", strconv.Itoa(nodes))), ",")
	return k
}

// Addr returns the address of one of a node's ports: slot 2 is @PORT2@ in the extra properties.
func (k *Kafka) Addr(node, slot int) string {
	return loopback(k.firstPort + (node-1)*portsPerNode + slot)
}

// Kill ends a node with SIGKILL.
func (k *Kafka) Kill(node int) { k.t.Helper(); script(k.t, k.env, "kill", strconv.Itoa(node)) }

// Term shuts a node down in good order.
func (k *Kafka) Term(node int) { k.t.Helper(); script(k.t, k.env, "term", strconv.Itoa(node)) }

// Up starts a node again, and waits until it serves.
func (k *Kafka) Up(node int) { k.t.Helper(); script(k.t, k.env, "up", strconv.Itoa(node)) }

// Tool runs one of Kafka's own tools, such as org.apache.kafka.tools.TopicCommand, and returns its standard output.
// It skips the test except in a run against real Kafka.
func Tool(t testing.TB, class string, args ...string) string {
	t.Helper()
	Real(t)
	return script(t, nil, append([]string{"tool", class}, args...)...)
}

func script(t testing.TB, env []string, args ...string) string {
	t.Helper()
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/troupe-go/troupe").Output()
	if err != nil {
		t.Fatalf("find Troupe's source tree: %v", err)
	}
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(string(bytes.TrimSpace(root)), "scripts", "kafka"), args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("scripts/kafka %s: %v\n%s%s", strings.Join(args, " "), err, stdout, &stderr)
	}
	return string(stdout)
}

// freePorts returns the first of count free ports in a row. They lie below the ephemeral range, so that no outgoing
// connection takes one while its node is down. The port before them stays bound, which keeps other tests away.
func freePorts(t testing.TB, count int) int {
	t.Helper()
search:
	for range 100 {
		guard := 20000 + 50*rand.IntN(240)
		for port := guard; port <= guard+count; port++ {
			listener, err := net.Listen("tcp", loopback(port))
			switch {
			case err != nil:
				continue search
			case port == guard:
				t.Cleanup(func() { _ = listener.Close() })
			default:
				_ = listener.Close()
			}
		}
		return guard + 1
	}
	t.Fatalf("found no %d free ports in a row", count)
	return 0
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
