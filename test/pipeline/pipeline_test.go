package pipeline_test

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/pipeline"
	"github.com/troupe-go/troupe/serde"
)

func (s *scene) feedValues(values ...string) {
	var records []*kgo.Record
	for _, v := range values {
		records = append(records, &kgo.Record{Topic: s.Topic, Value: []byte(v)})
	}
	s.Produce(records...)
}

func (s *scene) copier() pipeline.Pipeline {
	return pipeline.To(pipeline.From(serde.Bytes()), pipeline.Sink[[]byte]{Topic: s.out, Values: serde.Bytes()})
}

func TestStepsRunInOrderAndAFailureSetsAsideAllOfItsRecordsOutput(t *testing.T) {
	bothGuarantees(t, 1, 0, func(t *testing.T, s *scene) {
		s.feedValues("[1,2,3]", "[2]", "not JSON", "[5,13]", "[7]")
		numbers := pipeline.FlatMap(pipeline.From(serde.JSON[[]int]()), func(_ context.Context, r serde.Record[[]int]) ([]int, error) {
			return r.Value, nil
		})
		odd := pipeline.Filter(numbers, func(_ context.Context, r serde.Record[int]) (bool, error) { return r.Value%2 == 1, nil })
		texts := pipeline.Map(odd, func(_ context.Context, r serde.Record[int]) (string, error) {
			return "n" + strconv.Itoa(r.Value), map[int]error{13: errBoom}[r.Value]
		})
		cfg := s.config()
		cfg.Failure.Then = troupe.DeadLetter
		summary, err := pipeline.To(texts, pipeline.Sink[string]{Topic: s.out, Values: serde.String()}).RunFor(t.Context(), cfg, 5)
		rig.Is(t, err, nil)
		rig.Equal(t, "summary", summary, pipeline.Summary{Processed: 3, Dropped: 1, Emitted: 3, SetAside: 2, Elapsed: summary.Elapsed})
		rig.Equal(t, "output", s.values(s.out), []string{"n1", "n3", "n7"})
		stages := map[int64]string{}
		for _, e := range s.deadLetters() {
			stages[e.Offset] = e.Stage
		}
		rig.Equal(t, "stages of the dead letters", stages, map[int64]string{2: "decode", 3: "map"})
	})
}

func TestRouteChoosesEveryPartOfTheOutputAndATombstoneStaysOne(t *testing.T) {
	bothGuarantees(t, 1, 1, func(t *testing.T, s *scene) {
		s.Produce(&kgo.Record{Topic: s.Topic, Key: []byte("gone")})
		other, at := s.Cluster.Topic(3), time.UnixMilli(42)
		_, err := pipeline.To(pipeline.From(serde.String()), pipeline.Sink[string]{
			Topic: s.out, Values: serde.JSON[string](),
			Route: func(_ context.Context, r serde.Record[string], out *pipeline.Output[string]) error {
				if !r.Tombstone() {
					out.To, out.Key, out.Value, out.Timestamp = troupe.To(other).Partition(2), []byte("k"), r.Value+"!", at
					out.Headers = troupe.NewHeaders(troupe.Header{Key: "h", Value: []byte("v")})
				}
				return nil
			},
		}).RunFor(t.Context(), s.config(), 2)
		rig.Is(t, err, nil)
		routed, tombstone := s.ReadAll(other)[0], s.ReadAll(s.out)[0]
		rig.Equal(t, "the routed record",
			kgo.Record{Partition: routed.Partition, Key: routed.Key, Value: routed.Value, Headers: routed.Headers, Timestamp: routed.Timestamp},
			kgo.Record{Partition: 2, Key: []byte("k"), Value: []byte(`"0/0!"`), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}}, Timestamp: at})
		rig.Equal(t, "the tombstone", [][]byte{tombstone.Key, tombstone.Value}, [][]byte{[]byte("gone"), nil})
	})
}

func TestRunForTakesExactlyThatManyRecordsAndTheNextRunGoesOnFromThere(t *testing.T) {
	bothGuarantees(t, 3, 100, func(t *testing.T, s *scene) {
		total := 0
		for _, n := range []int{1, 130, 169} {
			summary, err := s.copier().RunFor(t.Context(), s.config(), int64(n))
			rig.Is(t, err, nil)
			total += n
			rig.Equal(t, "processed", summary.Processed, int64(n))
			rig.Equal(t, "output so far", len(s.ReadAll(s.out)), total)
		}
		rig.Equal(t, "output", slices.Sorted(slices.Values(s.values(s.out))), slices.Sorted(slices.Values(s.inputs(100))))
	})
}

func TestRunReturnsItsSummaryWhenItsContextEnds(t *testing.T) {
	bothGuarantees(t, 1, 10, func(t *testing.T, s *scene) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		all := pipeline.Filter(pipeline.From(serde.Bytes()), func(_ context.Context, r serde.Record[[]byte]) (bool, error) {
			if r.Offset == 9 {
				stop()
			}
			return true, nil
		})
		summary, err := pipeline.To(all, pipeline.Sink[[]byte]{Topic: s.out, Values: serde.Bytes()}).Run(ctx, s.config())
		rig.Is(t, err, nil)
		rig.Equal(t, "emitted", summary.Emitted, 10)
		rig.Equal(t, "output", s.values(s.out), s.inputs(10))
		rig.Equal(t, "offsets", s.Offsets(), map[int32]int64{0: 10})
	})
}

func TestASinkWithNoTopicOrNoEncoderIsRefusedAtTheStart(t *testing.T) {
	for phrase, sink := range map[string]pipeline.Sink[string]{"needs a Topic": {Values: serde.String()}, "no Values": {Topic: "out"}} {
		_, err := pipeline.To(pipeline.From(serde.String()), sink).Handler(t.Context())
		_ = rig.ErrorAs[error](t, err, phrase)
	}
}

func TestTheExampleWritesTheLongWords(t *testing.T) {
	t.Parallel()
	s, program := newScene(t, testcluster.Fake(t), 1, 0), filepath.Join(t.TempDir(), "example")
	s.feedValues("The quick brown fox", "jumps")
	if out, err := exec.Command("go", "build", "-o", program, "../../examples/pipeline").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	out, err := exec.CommandContext(t.Context(), program, "-broker", s.Brokers()[0], "-topic", s.Topic, "-to", s.out, "-transactional-id", "words-0", "-records", "2").CombinedOutput()
	rig.Is(t, err, nil)
	rig.Equal(t, "printed", string(out), "2 records gave 3 words\n")
	rig.Equal(t, "output", s.values(s.out), []string{"quick", "brown", "jumps"})
}
