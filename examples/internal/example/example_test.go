package example_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestEachExampleReadsATopicAndStopsOnAnInterrupt(t *testing.T) {
	lastLines := map[string]string{
		"basic": `^0/19 "v"`, "restarts": `^handled 0/19`, "stateful": `is ready, with 20 keys`,
		"bykey": `^charged "19" for 0/19`, "warehouse": `^wrote 20 records`,
	}
	for name, last := range lastLines {
		t.Run(name, func(t *testing.T) {
			// The examples' groups have fixed names, so they need a cluster of their own.
			c, dir := testcluster.Fake(t), t.TempDir()
			t.Parallel()
			topic := c.Topic(1)
			for i := range 20 {
				c.Produce(&kgo.Record{Topic: topic, Key: []byte(strconv.Itoa(i)), Value: []byte("v")})
			}
			if out, err := exec.Command("go", "build", "-o", dir, "../../"+name).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			cmd := exec.CommandContext(t.Context(), filepath.Join(dir, name), "-broker", c.Brokers()[0], "-topic", topic)
			cmd.Env, cmd.Stderr = append(os.Environ(), "TMPDIR="+dir), t.Output()
			out, err := cmd.StdoutPipe()
			if err != nil || cmd.Start() != nil {
				t.Fatal("cannot start it:", err)
			}
			defer time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()
			seen, pattern := false, regexp.MustCompile(last)
			for lines := bufio.NewScanner(out); lines.Scan(); {
				if pattern.Match(lines.Bytes()) {
					seen = true
					_ = cmd.Process.Signal(os.Interrupt)
				}
			}
			if err := cmd.Wait(); err != nil || !seen {
				t.Fatalf("it ended with %v; printed %s: %v", err, last, seen)
			}
		})
	}
}
