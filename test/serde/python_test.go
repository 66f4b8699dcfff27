package serde_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/anyjson"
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
	*fakeRegistry
	avro, json, protobuf *rig.Rig
}

func newPeer(t *testing.T) peer {
	c := testcluster.Real(t)
	return peer{newRegistry(t), rig.New(t, c, 1), rig.New(t, c, 1), rig.New(t, c, 1)}
}

func (p peer) run(t *testing.T, action string) {
	run(t, python(t), "testdata/peer.py", p.avro.Brokers()[0], p.url, action, p.avro.Topic, p.json.Topic, p.protobuf.Topic)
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

func TestTroupeReadsWhatPythonWrites(t *testing.T) {
	p := newPeer(t)
	p.run(t, "produce")
	shown := func(r troupe.Record) string {
		return string(must(serde.Decode(t.Context(), anyjson.New(p.client), r)))
	}
	a := consume(p.avro, avroOrders(p.client, always), 2)
	j := consume(p.json, jsonOrders(p.client, always, true), 2)
	b := consume(p.protobuf, protoOrders(p.client, always), 2)
	for i := range 2 {
		rig.Equal(t, "schema headers", []int{a[i].Headers.Len(), j[i].Headers.Len(), b[i].Headers.Len()}, []int{i, i, i})
		rig.Equal(t, "Avro", a[i].Value, sample())
		rig.Equal(t, "JSON", j[i].Value, sample())
		rig.Equal(t, "Protobuf is the same", proto.Equal(b[i].Value, sampleProto()), true)
		rig.Equal(t, "Avro as JSON", shown(a[i].Record), avroJSON)
		rig.Equal(t, "Protobuf as JSON", shown(b[i].Record), protoJSON)
	}
}

func TestPythonReadsWhatTroupeWrites(t *testing.T) {
	p := newPeer(t)
	sendOne(t, p.avro, avroOrders(p.client, always), sample())
	sendOne(t, p.json, jsonOrders(p.client, always, true), sample())
	sendOne(t, p.protobuf, protoOrders(p.client, always), sampleProto())
	p.run(t, "consume")
}

func sendOne[V any](t *testing.T, r *rig.Rig, values serde.Encoder[V], v V) {
	rig.Is(t, send(t, sender(r, serde.String(), values), serde.Message[string, V]{Key: "o-1", Value: v}), nil)
}
