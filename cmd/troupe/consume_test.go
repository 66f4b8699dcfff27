package main

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

func TestConsumeStartsAtEachKindOfPosition(t *testing.T) {
	s := newShell(t, 1)
	now := time.Now()
	for i, value := range []string{"a", "b", "c"} {
		s.Produce(&kgo.Record{Topic: s.Topic, Value: []byte(value), Timestamp: now.Add(time.Duration(i-3) * time.Hour)})
	}
	for from, want := range map[string]string{
		"Earliest": "a\nb\nc\n", "latest": "", "1": "b\nc\n", "3": "", "-1": "c\n", "-9": "a\nb\nc\n", "90m": "c\n",
		now.Add(-150 * time.Minute).Format(time.RFC3339): "b\nc\n",
	} {
		rig.Equal(t, "from "+from, s.run("consume", s.Topic, "-e", "--from", from).exits(0).stdout, want)
	}
	s.run("consume", s.Topic, "--from", "4").exits(exitFailed, "has no offset 4")
	s.run("consume", s.Topic, "-p", "1").exits(exitFailed, "has no partition 1")
	s.run("consume", s.Name("missing")).exits(exitFailed, "does not exist")
}

func TestInAGroupEachRecordIsWrittenOnceAcrossRuns(t *testing.T) {
	s := newShell(t, 3)
	s.pipe(numbers(30), "produce", s.Topic, "-K", ":").exits(0)
	first := s.run("consume", s.Topic, "-g", s.Group, "-n", "13").exits(0).stdout
	rig.Equal(t, "lines", strings.Count(first, "\n"), 13)
	rig.Equal(t, "committed", sum(s.Offsets()), 13)
	seen := map[string]int{}
	for line := range strings.Lines(first + s.run("consume", s.Topic, "-g", s.Group, "-e").exits(0).stdout) {
		seen[line]++
		rig.Equal(t, "times of "+line, seen[line], 1)
	}
	rig.Equal(t, "records", len(seen), 30)
}

func numbers(n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "%d:%0100d\n", i, i)
	}
	return lines.String()
}

func sum(offsets map[int32]int64) (total int64) {
	for _, offset := range offsets {
		total += offset
	}
	return total
}

// fullDisk takes some writes, and fails the rest.
type fullDisk struct{ writes, lines int }

func (d *fullDisk) Write(p []byte) (int, error) {
	d.writes--
	if d.writes < 0 {
		return 0, syscall.ENOSPC
	}
	d.lines += strings.Count(string(p), "\n")
	return len(p), nil
}

func TestAFailedWriteIsNotCommitted(t *testing.T) {
	s := newShell(t, 2)
	s.pipe(numbers(5000), "produce", s.Topic, "-K", ":").exits(0)
	disk, root := &fullDisk{writes: 2}, rootCommand()
	root.SetArgs([]string{"consume", s.Topic, "-g", s.Group, "-e", "-b", s.brokers()})
	root.SetOut(disk)
	root.SetErr(t.Output())
	rig.Equal(t, "exit code", execute(t.Context(), root), exitFailed)
	rig.Equal(t, "some were written", disk.lines > 0 && disk.lines < 5000, true)
	rig.Equal(t, "committed", sum(s.Offsets()), int64(disk.lines))
}

func TestAFailedLastCommitIsAFailure(t *testing.T) {
	s := shell{rig.New(t, testcluster.Fake(t), 1)}
	s.Feed(3)
	s.Commit(s.Group, s.Topic, 0, 0, "")
	s.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.GroupAuthorizationFailed, Count: -1, When: func(req kmsg.Request) bool {
		return req.(*kmsg.OffsetCommitRequest).Topics[0].Partitions[0].Offset > 0
	}})
	s.run("consume", s.Topic, "-g", s.Group, "-n", "2").exits(exitFailed, "GROUP_AUTHORIZATION_FAILED")
}

func TestASignalCommitsAndAClosedPipeStops(t *testing.T) {
	s := newShell(t, 1)
	args := []string{"consume", s.Topic, "-g", s.Group, "-b", s.brokers()}
	for i, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		s.Feed(1)
		p := spawn(t, args...)
		p.line()
		rig.Equal(t, "exit code", p.stop(sig), exitSignal+int(sig))
		rig.Equal(t, "committed", sum(s.Offsets()), int64(i+1))
	}
	s.Feed(1)
	p := spawn(t, args...)
	p.line()
	rig.Is(t, p.output.Close(), nil)
	s.Feed(1)
	rig.Equal(t, "exit code", p.code(), 141)
	rig.Equal(t, "committed", sum(s.Offsets()), 3)
}

func TestAReaderThatHasStalledDoesNotHoldUpASignal(t *testing.T) {
	s := newShell(t, 1)
	s.pipe("a\n"+strings.Repeat("x", 500_000), "produce", s.Topic).exits(0)
	p := spawn(t, "consume", s.Topic, "-g", s.Group, "--from", "1", "-b", s.brokers())
	_, err := p.output.Read(make([]byte, 1))
	rig.Is(t, err, nil)
	rig.Equal(t, "exit code", p.stop(syscall.SIGINT), exitFailed)
	rig.Equal(t, "committed", sum(s.Offsets()), 1)
}

func TestTheApplicationsConfigLendsItsTopicsButNotItsIdentity(t *testing.T) {
	s := newShell(t, 1)
	config := configFile(t, fmt.Sprintf(`{brokers: [%s], group: %s, topics: [%s], start_at: none,
membership: {instance_id: app-0}, producer: {transactional_id: app-0}}`, s.brokers(), s.Group, s.Topic))
	runWith(t, "a", "produce", s.Topic, "-c", config).exits(0)
	rig.Equal(t, "output", runWith(t, "", "consume", "-e", "-c", config).exits(0).stdout, "a\n")
	runWith(t, "", "groups", "show", "-c", config).exits(exitFailed, "there is no group")
}

func TestARegistryDecodesValuesAndItsOutageSkipsNone(t *testing.T) {
	s := newShell(t, 1)
	schemas := srfake.NewRegistry()
	schemas.SeedSchema("orders-value", 1, 7, sr.Schema{Schema: `{"type":"record","name":"Order","fields":[{"name":"cents","type":"long"}]}`})
	server := httptest.NewServer(schemas.Handler())
	defer server.Close()
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer broken.Close()
	framed := binary.AppendVarint([]byte{0, 0, 0, 0, 7}, 42)
	s.Produce(&kgo.Record{Topic: s.Topic, Value: []byte("plain")}, &kgo.Record{Topic: s.Topic, Key: []byte("k"), Value: framed})

	s.run("consume", s.Topic, "-e", "-g", s.Group, "--registry", broken.URL).exits(exitFailed, "502")
	rig.Equal(t, "committed", sum(s.Offsets()), 1)
	out := s.run("consume", s.Topic, "-e", "--registry", server.URL).exits(exitPartial, "offset 0 is shown undecoded").stdout
	rig.Equal(t, "output", out, "plain\n{\"cents\":42}\n")
	s.run("consume", s.Topic, "-e", "--from", "1", "--json", "--registry", server.URL).exits(0, `"key":"k"`, `"decoded_value":{"cents":42}`)
}

func TestARegistryGetsHeadersAndItsDecimalsAndDatesAreReadable(t *testing.T) {
	s := shell{rig.New(t, testcluster.New(t), 1)} // not parallel, since it sets the environment
	schemas := srfake.NewRegistry(srfake.WithAuth("Bearer a:b"))
	schemas.SeedSchema(":.eu:"+s.Topic+"-value", 1, 7, sr.Schema{Schema: `{"type":"record","name":"Order","fields":[
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
		{"name":"due","type":{"type":"int","logicalType":"date"}}]}`})
	server := httptest.NewServer(schemas.Handler())
	defer server.Close()
	s.Produce(&kgo.Record{Topic: s.Topic, Value: []byte("\x00\x00\x00\x00\x07\x04\x04\xd2\x02")})

	t.Setenv("TROUPE_REGISTRY_HEADERS", "target-sr-cluster: lsrc-1\r\n\nAuthorization: Bearer a:b\n")
	s.run("consume", s.Topic, "-e", "--registry", server.URL).exits(0, `{"price":12.34,"due":"1970-01-02"}`)
	t.Setenv("TROUPE_REGISTRY_HEADERS", "Bearer")
	s.run("consume", s.Topic, "-e", "--registry", server.URL).exits(exitUsage, "a name, a colon and a value")
}
