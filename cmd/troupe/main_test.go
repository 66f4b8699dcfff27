package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

// asCommand makes the test binary the command itself, for tests of signals and pipes.
const asCommand = "TROUPE_TEST_AS_COMMAND"

func init() {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Unsetenv("TROUPE_CONFIG")
	os.Unsetenv("TROUPE_BROKERS")
}

// ran is one finished run of the command.
type ran struct {
	t              testing.TB
	code           int
	stdout, stderr string
}

func runWith(t testing.TB, stdin string, args ...string) ran {
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	code := execute(ctx, root)
	return ran{t, code, stdout.String(), stderr.String()}
}

// exits checks the exit code, and that each phrase was written to either output.
func (r ran) exits(code int, phrases ...string) ran {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("exit code %d, want %d, after:\n%.2000s\n%s", r.code, code, r.stdout, r.stderr)
	}
	all := strings.Join(strings.Fields(r.stdout+r.stderr), " ")
	for _, phrase := range phrases {
		if !strings.Contains(all, phrase) {
			r.t.Fatalf("%q is not in:\n%.2000s\n%s", phrase, r.stdout, r.stderr)
		}
	}
	return r
}

// shell runs the command against a rig's cluster.
type shell struct{ *rig.Rig }

func newShell(t *testing.T, partitions int) shell {
	t.Parallel()
	return shell{rig.New(t, testcluster.New(t), partitions)}
}

func (s shell) brokers() string { return strings.Join(s.Brokers(), ",") }

func (s shell) run(args ...string) ran { return s.pipe("", args...) }

func (s shell) pipe(stdin string, args ...string) ran {
	return runWith(s.T, stdin, append(args, "--brokers", s.brokers(), "--timeout", "30s")...)
}

func configFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "troupe.yaml")
	rig.Is(t, os.WriteFile(path, []byte(text), 0o600), nil)
	return path
}

// process is the command, running on its own.
type process struct {
	*exec.Cmd
	t      testing.TB
	output *os.File
	lines  *bufio.Scanner
}

func spawn(t testing.TB, args ...string) *process {
	output, stdout, err := os.Pipe()
	rig.Is(t, err, nil)
	defer stdout.Close()
	ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
	p := &process{exec.CommandContext(ctx, os.Args[0], args...), t, output, bufio.NewScanner(output)}
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0"), stdout, t.Output()
	rig.Is(t, p.Start(), nil)
	t.Cleanup(func() {
		cancel()
		_ = p.Wait()
		_ = output.Close()
	})
	return p
}

func (p *process) line() string {
	p.t.Helper()
	rig.Equal(p.t, "a line was written", p.lines.Scan(), true)
	return p.lines.Text()
}

func (p *process) code() int {
	_ = p.Wait()
	return p.ProcessState.ExitCode()
}

func (p *process) stop(sig syscall.Signal) int {
	rig.Is(p.t, p.Process.Signal(sig), nil)
	return p.code()
}

func TestMistakesInTheArgumentsExitWith2AndSayWhatToWrite(t *testing.T) {
	s := newShell(t, 1)
	for args, phrase := range map[string]string{
		"consme":                              "consume",
		"topics shw":                          "unknown command",
		"topics -b http://" + s.Brokers()[0]:  "host:port",
		"topics -c missing.yaml":              "missing.yaml",
		"topics create t -p -5":               "--partitions",
		"topics create t -r -3":               "--replicas",
		"topics create t --set =x":            "name=value",
		"produce":                             "name the topic",
		"produce t -H tenant":                 "name=value",
		"produce t --json -K :":               "leave out",
		"produce t -k a -K :":                 "key-separator",
		"consume t --from yesterday":          "15m",
		"consume t --from 2026-01-02T15:04":   "zone",
		"groups reset g":                      `"to"`,
		"dlq replay":                          "--all",
		"dlq resolve id --all":                "--all",
		"dlq resolve --all -n 0 -g g":         "--limit",
		"dlq list -g g --since soon":          "15m",
		"dlq list -g g --since 1h --until 2h": "earlier",
		"parked":                              "choose",
		"parked list":                         "--group",
		"parked skip -g g":                    "--key",
		"parked skip t/0/1 -g g --key k":      "--key",
		"parked try t/0/1 --all-records":      "unknown flag",
		"dev --port 0 -t orders:0":            "number of partitions",
		"state":                               "choose",
		"state show -g g":                     "--actor",
		"state reset -g g -a a":               `"to"`,
	} {
		s.run(strings.Fields(args)...).exits(exitUsage, phrase)
	}
	runWith(t, "", "topics").exits(exitUsage, "--brokers") // there is no default address to try
}

func TestATerminalGetsTextAndAPipeTheBytes(t *testing.T) {
	const hostile = "é\x1b]0;x\a\r\n\u009b\u202e\xff"
	rig.Equal(t, "on a pipe", string(output{}.appendData(nil, []byte(hostile))), hostile)
	terminal := output{terminal: true}
	rig.Equal(t, "on a terminal", string(terminal.appendData(nil, []byte(hostile))), `é\u001b]0;x\u0007\r\n\u009b\u202e\xff`)
	line, err := terminal.appendJSON([]byte("1\n"), "\x7f\u009b")
	rig.Is(t, err, nil)
	rig.Equal(t, "JSON on a terminal", string(line), "1\n"+`"\u007f\u009b"`+"\n")
	newShell(t, 1).run("topics", "-c", "\x1b[2J").exits(exitUsage, `\u001b[2J`)
}

func TestTheShellIsOfferedTheClustersTopics(t *testing.T) {
	s := newShell(t, 1)
	runWith(t, "", "__complete", "consume", "-b", s.brokers(), "--timeout", "30s", "").exits(0, s.Topic)
	runWith(t, "", "completion", "bash").exits(0, "__start_troupe")
}

func TestAnEmptyFlagIsRefusedRatherThanTakenForItsDefault(t *testing.T) {
	s := shell{rig.New(t, testcluster.New(t), 1)}
	s.pipe("a", "produce", s.Topic, "--key", "").exits(0)
	s.run("consume", s.Topic, "-e", "-g", s.Group).exits(0)
	s.run("groups", "reset", s.Group, "--to", "0", "--execute", "--topic", "").exits(exitUsage, "--topic is empty")
	s.run("dlq", "resolve", "--all", "-g", s.Group, "--stage", "").exits(exitUsage, "--stage is empty")
	s.run("consume", s.Topic, "-e", "--group", "").exits(exitUsage, "--group is empty")
	t.Setenv("TROUPE_BROKERS", s.brokers())
	for _, flag := range []string{"--brokers", "--config"} {
		runWith(t, "", "topics", "delete", s.Topic, "--execute", flag, "").exits(exitUsage, flag+" is empty")
	}
}
