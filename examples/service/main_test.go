package main

import (
	"bufio"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_SERVICE") != "" {
		main()
		return
	}
	m.Run()
}

func TestTheServiceShipsItsOrdersAndStopsOnSIGTERM(t *testing.T) {
	c := testcluster.Fake(t) // the topics and groups have fixed names
	c.CreateTopic("orders", 1)
	c.CreateTopic("invoices", 1)
	for i := range 20 {
		c.Produce(&kgo.Record{Topic: "orders", Key: []byte(strconv.Itoa(i)), Value: []byte("v")})
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Is(t, err, nil)
	rig.Is(t, free.Close(), nil)

	cmd := exec.CommandContext(t.Context(), os.Args[0], "-listen", free.Addr().String())
	cmd.Env, cmd.Stderr = append(os.Environ(), "BE_THE_SERVICE=1", "BROKERS="+strings.Join(c.Brokers(), ",")), t.Output()
	out, err := cmd.StdoutPipe()
	rig.Is(t, err, nil)
	rig.Is(t, cmd.Start(), nil)
	defer time.AfterFunc(2*rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	rig.Eventually(t, "it is ready, and has audited and shipped all", func() bool {
		response, err := http.Get("http://" + free.Addr().String() + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		committed := []int64{c.Committed("audit", "orders")[0], c.Committed("audit", "invoices")[0], c.Committed("shipping", "invoices")[0]}
		return response.StatusCode == http.StatusOK && slices.Min(committed) == 20
	})
	rig.Is(t, cmd.Process.Signal(syscall.SIGTERM), nil)
	var printed []string
	for lines := bufio.NewScanner(out); lines.Scan(); {
		printed = append(printed, lines.Text())
	}
	rig.Is(t, cmd.Wait(), nil)
	if text := strings.Join(printed, "\n"); !regexp.MustCompile(`(?s)shipped 0/19\n.*audited 40 records$`).MatchString(text) {
		t.Fatalf("it printed:\n%s", text)
	}
}
