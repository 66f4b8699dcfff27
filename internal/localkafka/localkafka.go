// Package localkafka runs a throwaway Kafka cluster on loopback, through scripts/kafka.
package localkafka

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// portsPerNode is how many ports scripts/kafka sets aside for each node.
const portsPerNode = 10

// Cluster is a running cluster. Its nodes count from 1.
type Cluster struct {
	// Brokers has each node's address for clients, in order.
	Brokers []string

	env   []string
	guard net.Listener
}

// Start runs 1 or 3 nodes that keep their files in dir. The usage text of scripts/kafka describes the placeholders of
// extraProperties.
func Start(dir string, nodes int, extraProperties string, javaOptions ...string) (*Cluster, error) {
	properties := filepath.Join(dir, "extra.properties")
	if err := os.WriteFile(properties, []byte(extraProperties), 0o600); err != nil {
		return nil, err
	}
	guard, err := reservePorts(nodes * portsPerNode)
	if err != nil {
		return nil, err
	}
	c := &Cluster{guard: guard}
	c.env = []string{
		"TROUPE_KAFKA_DIR=" + dir,
		"TROUPE_KAFKA_PORT=" + strconv.Itoa(c.firstPort()),
		"TROUPE_KAFKA_PROPERTIES=" + properties,
		"TROUPE_KAFKA_JAVA_OPTS=" + strings.Join(javaOptions, " "),
	}
	brokers, err := script(c.env, "start", strconv.Itoa(nodes))
	if err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	c.Brokers = strings.Split(strings.TrimSpace(brokers), ",")
	return c, nil
}

func (c *Cluster) firstPort() int { return c.guard.Addr().(*net.TCPAddr).Port + 1 }

// Addr returns the address of one of a node's ports: slot 2 is @PORT2@ in the extra properties.
func (c *Cluster) Addr(node, slot int) string {
	return loopback(c.firstPort() + (node-1)*portsPerNode + slot)
}

// Kill ends a node with SIGKILL.
func (c *Cluster) Kill(node int) error { return c.do("kill", strconv.Itoa(node)) }

// Term shuts a node down in good order.
func (c *Cluster) Term(node int) error { return c.do("term", strconv.Itoa(node)) }

// Up starts a node again, and waits until it serves.
func (c *Cluster) Up(node int) error { return c.do("up", strconv.Itoa(node)) }

// Stop ends every node and deletes its data. The logs stay.
func (c *Cluster) Stop() error { return errors.Join(c.do("stop"), c.guard.Close()) }

func (c *Cluster) do(args ...string) error {
	_, err := script(c.env, args...)
	return err
}

// Tool runs one of Kafka's own tools, such as org.apache.kafka.tools.TopicCommand, and returns its standard output.
// It is the default release's, whatever the brokers' is, since the tools' classes have moved between releases.
func Tool(class string, args ...string) (string, error) {
	return script([]string{"KAFKA_VERSION="}, append([]string{"tool", class}, args...)...)
}

// Mirror returns the command that runs MirrorMaker 2 of a Kafka release, with the properties in a file.
func Mirror(release, properties string) (*exec.Cmd, error) {
	return command([]string{"KAFKA_VERSION=" + release}, "mirror", properties)
}

func command(env []string, args ...string) (*exec.Cmd, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/troupe-go/troupe").Output()
	if err != nil {
		return nil, fmt.Errorf("finding scripts/kafka, which takes Go and a working directory inside Troupe's source tree: %w", err)
	}
	cmd := exec.Command(filepath.Join(string(bytes.TrimSpace(root)), "scripts", "kafka"), args...)
	cmd.Env = append(os.Environ(), env...)
	return cmd, nil
}

func script(env []string, args ...string) (string, error) {
	cmd, err := command(env, args...)
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/kafka %s: %w\n%s%s", strings.Join(args, " "), err, stdout, &stderr)
	}
	return string(stdout), nil
}

// reservePorts binds the port before count free ones, which keeps other clusters away. They lie below the ephemeral
// range, so that no outgoing connection takes one while its node is down.
func reservePorts(count int) (net.Listener, error) {
search:
	for range 100 {
		first := 20000 + 50*rand.IntN(240)
		guard, err := net.Listen("tcp", loopback(first))
		if err != nil {
			continue
		}
		for port := first + 1; port <= first+count; port++ {
			listener, err := net.Listen("tcp", loopback(port))
			if err != nil {
				_ = guard.Close()
				continue search
			}
			_ = listener.Close()
		}
		return guard, nil
	}
	return nil, fmt.Errorf("found no %d free ports in a row", count)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
