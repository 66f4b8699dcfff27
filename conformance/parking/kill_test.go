//go:build unix

// Package parking_test runs parking on real Kafka, in processes that are killed and frozen.
package parking_test

import (
	"encoding/binary"
	"errors"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe/conformance/internal/fleet"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
)

var records = flag.Int("records", 40_000, "how many records to send; the full size is 1000000")

const (
	partitions = 6
	keys       = 1000
	// The keys below brokenKeys are those that break.
	brokenKeys = 10
	// The input is sent in so many equal parts.
	parts = 8
	// drainTime is about how long a key takes over its parked records of one part, so that faults find it draining.
	drainTime = 500 * time.Millisecond
)

func encode(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }
func number(b []byte) int { return int(binary.BigEndian.Uint32(b)) }

// scene is a group whose input counts up within each key.
type scene struct {
	*testcluster.Cluster
	*fleet.Fleet[memberSpec]
	t     *testing.T
	spec  memberSpec
	exact bool
	// Each key has been sent so many records, and gets perPart more with each part.
	sent, perPart int
}

func (s *scene) specOf(slot string) memberSpec {
	spec := s.spec
	if s.exact {
		spec.TransactionalID = spec.Group + slot
	}
	return spec
}

func (s *scene) feed() {
	var part []*kgo.Record
	for range s.perPart {
		for key := range keys {
			part = append(part, &kgo.Record{Topic: s.spec.In, Partition: int32(key % partitions), Key: encode(key), Value: encode(s.sent)})
		}
		s.sent++
	}
	s.Produce(part...)
}

func (s *scene) awaitCommit() {
	s.t.Helper()
	ends := s.Ends(s.spec.In)
	fleet.Eventually(s.t, "the commit of all input", func() bool { return maps.Equal(s.Committed(s.spec.Group, s.spec.In), ends) })
}

// leftParked counts the parked topic's records that have no tombstone.
func (s *scene) leftParked() int {
	live := map[string]bool{}
	for _, r := range s.ReadAll(envelope.ParkedTopic(s.spec.Group, s.spec.In)) {
		if live[string(r.Key)] = true; r.Value == nil {
			delete(live, string(r.Key))
		}
	}
	return len(live)
}

func TestKeysKeepTheirOrderAsMembersAreKilledFrozenAndJoin(t *testing.T) {
	for name, exact := range map[string]bool{"at least once": false, "exactly once": true} {
		t.Run(name, func(t *testing.T) {
			c := testcluster.Real(t)
			t.Parallel()
			s := &scene{Cluster: c, t: t, exact: exact, perPart: max(1, *records/keys/parts)}
			s.Fleet = fleet.New(t, s.specOf)
			s.spec = memberSpec{
				Brokers: c.Brokers(), Group: c.Name("group"), In: c.Topic(partitions), Out: c.Topic(partitions),
				BrokenFile: filepath.Join(t.TempDir(), "broken"), TryTime: drainTime / time.Duration(s.perPart),
			}
			s.play()
			s.judge()
		})
	}
}

// breakFrom has the broken keys fail from one part of the input on.
func (s *scene) breakFrom(part int) {
	file, err := os.OpenFile(s.spec.BrokenFile, os.O_CREATE|os.O_WRONLY, 0o600)
	rig.Is(s.t, err, nil)
	rig.Is(s.t, errors.Join(file.Truncate(int64(part*s.perPart)), file.Close()), nil)
}

// play strikes the member that has just reported each step.
func (s *scene) play() {
	t := s.t
	s.Start("a")
	s.Start("b")
	s.feed()
	s.awaitCommit()

	s.breakFrom(1)
	s.Restart(s.Next(parked, s.feed))
	frozen := s.Next(fleet.Assigned, s.feed)
	s.feed()
	wake := s.Freeze(frozen, "c")
	s.feed()
	wake()
	s.awaitCommit()
	left := s.leftParked()
	t.Logf("%d records and keys were parked, and the commit was at the end", left)
	rig.Equal(t, "every record of a broken key is parked", left >= brokenKeys*(s.sent-s.perPart), true)

	wake = s.Freeze(s.Next(draining, func() { s.breakFrom(2) }), "d")
	s.feed()
	wake()
	s.Restart(s.Next(draining, func() { s.breakFrom(3) }))
	s.feed()
	s.Restart(s.Next(resumed, func() { rig.Is(t, os.Remove(s.spec.BrokenFile), nil) }))
	s.feed()
	s.awaitCommit()
	fleet.Eventually(t, "every parked record's tombstone", func() bool { return s.leftParked() == 0 })
}

// judge lets a record come again under at-least-once, but never before all earlier ones of its key have come.
func (s *scene) judge() {
	var next [keys]int
	var early, repeated, lost int
	for _, r := range s.ReadAll(s.spec.Out) {
		key, n := number(r.Key), number(r.Value)
		switch {
		case n < next[key]:
			repeated++
		case n > next[key]:
			early++
		}
		next[key] = max(next[key], n+1)
	}
	for _, n := range next {
		lost += s.sent - n
	}
	s.t.Logf("%d records: %d came before an earlier one of their key, %d were lost, %d were repeated", s.sent*keys, early, lost, repeated)
	if early > 0 || lost > 0 || s.exact && repeated > 0 {
		s.t.Fail()
	}
}
