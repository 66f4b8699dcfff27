package serde_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/anyjson"
	"github.com/troupe-go/troupe/serde/registry"
)

const requirements = "testdata/requirements.txt"

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
}

// python returns the interpreter of a virtualenv that has the requirements. It is kept in the user's cache.
func python(t *testing.T) string {
	home := filepath.Join(must(os.UserCacheDir()), "troupe", fmt.Sprintf("python-%.6x", sha256.Sum256([]byte(file(requirements)))))
	interpreter := filepath.Join("bin", "python")
	if _, err := os.Stat(filepath.Join(home, interpreter)); err != nil {
		// It is built aside and renamed, so that neither an interrupted run nor a concurrent one leaves half of it.
		rig.Is(t, os.MkdirAll(filepath.Dir(home), 0o755), nil)
		aside := must(os.MkdirTemp(filepath.Dir(home), "new-"))
		defer os.RemoveAll(aside)
		run(t, "python3", "-m", "venv", aside)
		run(t, filepath.Join(aside, interpreter), "-m", "pip", "install", "--quiet", "--requirement", requirements)
		if err := os.Rename(aside, home); err != nil {
			t.Log(err)
		}
	}
	return filepath.Join(home, interpreter)
}

// peer is a registry, and a topic for each format.
type peer struct {
	url    string
	client *registry.Client
	// framings is the number of ways in which a record can name a schema of this registry.
	framings int

	avro, json, protobuf *rig.Rig
}

// withPeers runs a test on a fake registry, which has GUIDs, and on a real one, which has none.
func withPeers(t *testing.T, test func(*testing.T, peer)) {
	on := func(t *testing.T, url string, client *registry.Client, framings int) {
		c := testcluster.Real(t)
		test(t, peer{url, client, framings, rig.New(t, c, 1), rig.New(t, c, 1), rig.New(t, c, 1)})
	}
	t.Run("fake registry", func(t *testing.T) {
		f := newRegistry(t)
		on(t, f.url, f.client, 2)
	})
	t.Run("real registry", func(t *testing.T) {
		url, client := realRegistry(t)
		on(t, url, client, 1)
	})
}

func (p peer) run(t *testing.T, action string) {
	run(t, python(t), "testdata/peer.py", p.avro.Brokers()[0], p.url, action, strconv.Itoa(p.framings), p.avro.Topic, p.json.Topic, p.protobuf.Topic)
}

// consume returns the first n records of the rig's topic.
func consume[T any](r *rig.Rig, d serde.Decoder[T], n int) []serde.Record[T] {
	var records rig.Log[serde.Record[T]]
	m := r.Start(onDecode(r, troupe.Stop), serde.Each(d, func(_ context.Context, record serde.Record[T]) error {
		records.Add(record)
		return nil
	}))
	defer m.Close()
	return records.WaitLen(r.T, n)
}

func TestTroupeReadsWhatPythonWrites(t *testing.T) { withPeers(t, troupeReads) }

func troupeReads(t *testing.T, p peer) {
	p.run(t, "produce")
	shown := func(r troupe.Record) string {
		return string(must(serde.Decode(t.Context(), anyjson.New(p.client), r)))
	}
	a := consume(p.avro, avroOrders(p.client, always), p.framings)
	j := consume(p.json, jsonOrders(p.client, always, true), p.framings)
	b := consume(p.protobuf, protoOrders(p.client, always), p.framings)
	for i := range p.framings {
		rig.Equal(t, "schema headers", []int{a[i].Headers.Len(), j[i].Headers.Len(), b[i].Headers.Len()}, []int{i, i, i})
		rig.Equal(t, "Avro", a[i].Value, sample())
		rig.Equal(t, "JSON", j[i].Value, sample())
		rig.Equal(t, "Protobuf is the same", proto.Equal(b[i].Value, sampleProto()), true)
		rig.Equal(t, "Avro as JSON", shown(a[i].Record), plainJSON)
		rig.Equal(t, "Protobuf as JSON", shown(b[i].Record), protoJSON)
	}
}

func TestPythonReadsWhatTroupeWrites(t *testing.T) { withPeers(t, pythonReads) }

func pythonReads(t *testing.T, p peer) {
	sendOne(t, p.avro, avroOrders(p.client, always), sample())
	sendOne(t, p.json, jsonOrders(p.client, always, true), sample())
	sendOne(t, p.protobuf, protoOrders(p.client, always), sampleProto())
	p.run(t, "consume")
}

func sendOne[V any](t *testing.T, r *rig.Rig, values serde.Encoder[V], v V) {
	rig.Is(t, send(t, sender(r, serde.String(), values), serde.Message[string, V]{Key: "o-1", Value: v}), nil)
}
