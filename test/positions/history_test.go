package positions_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

// addTopic creates a topic of two partitions, with three records in each.
func addTopic(r *rig.Rig, name string) {
	r.CreateTopic(name, 2)
	r.Fill(name, 2, 3)
}

// runOnce runs a member until it has caught up, and counts what it handled in each topic.
func runOnce(r *rig.Rig, cfg troupe.Config) map[string]int {
	var sink rig.Sink
	m := r.Start(cfg, sink.Handler())
	m.CatchUp()
	m.Close()
	counts := map[string]int{}
	for _, record := range sink.All() {
		counts[record.Topic]++
	}
	return counts
}

func matching(r *rig.Rig) troupe.Config {
	cfg := latest(r)
	cfg.Topics, cfg.TopicPattern = nil, r.Topic+".*"
	return cfg
}

func TestANewGroupSkipsNothingUnlessToldToAndThenSaysHowMuch(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(10)
		r.DeleteRecords(r.Topic, 0, 3)
		cfg := r.Config()
		cfg.StartAt = ""
		rig.Equal(t, "handled by default", runOnce(r, cfg)[r.Topic], 7)

		r.Group = r.Name("latest")
		started := rig.Await[telemetry.StartResolved](r.Start(latest(r), new(rig.Sink).Handler()), 1)
		rig.Equal(t, "the report", started, telemetry.StartResolved{TopicPartition: r.TP(0), Offset: 10, Reason: "start_at", Passed: 7})
		rig.Equal(t, "its level", started.Kind().Level.String(), "warn")
	})
}

func TestAnEndThatTheLeaderDoesNotKnowYetIsAskedForAgain(t *testing.T) {
	underBothProtocols(t, fake, 1, func(t *testing.T, r *rig.Rig) {
		r.Feed(10)
		r.Fake.ControlKey(kmsg.ListOffsets.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			resp := req.ResponseKind().(*kmsg.ListOffsetsResponse)
			resp.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: r.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: -1}}}}
			return resp, nil, true
		})
		rig.Equal(t, "handled", runOnce(r, latest(r))[r.Topic], 0)
		rig.Equal(t, "committed", r.Offsets()[0], 10)
	})
}

func TestStartOffsetsThatYieldToACommitAreReported(t *testing.T) {
	underBothProtocols(t, anyCluster, 2, func(t *testing.T, r *rig.Rig) {
		r.Feed(10)
		r.Commit(r.Group, r.Topic, 0, 8, "")
		cfg := r.Config()
		cfg.StartOffsets = map[string]map[int32]int64{r.Topic: {0: 2, 1: 9}}
		var sink rig.Sink
		m := r.Start(cfg, sink.Handler())
		m.CatchUp()
		m.Close()
		rig.Equal(t, "delivered", [][]int64{sink.Offsets(0), sink.Offsets(1)}, [][]int64{{8, 9}, {9}})
		rig.Equal(t, "reports", rig.Events[telemetry.StartOffsetIgnored](m), []telemetry.StartOffsetIgnored{{TopicPartition: r.TP(0), Listed: 2, Committed: 8}})
	})
}

func TestATopicThatAppearsWhileTheGroupIsDownIsReadFromItsBeginning(t *testing.T) {
	for name, configure := range map[string]func(*rig.Rig) troupe.Config{
		"by pattern": matching,
		"by name": func(r *rig.Rig) troupe.Config {
			cfg := latest(r)
			cfg.Topics = append(cfg.Topics, r.Topic+"-new")
			return cfg
		},
		"from a time": func(r *rig.Rig) troupe.Config {
			cfg := matching(r)
			cfg.StartAt = troupe.At(time.Now().Add(time.Hour))
			return cfg
		},
	} {
		t.Run(name, func(t *testing.T) {
			underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
				r.Feed(5)
				cfg := configure(r)
				first := r.Start(cfg, new(rig.Sink).Handler())
				rig.Eventually(t, "the start is committed", func() bool { return r.Offsets()[0] == 5 })
				first.Close()
				addTopic(r, r.Topic+"-new")
				r.Feed(1)
				rig.Equal(t, "handled", runOnce(r, cfg), map[string]int{r.Topic: 1, r.Topic + "-new": 6})
				r.DeleteTopic(r.Topic + "-new")
				addTopic(r, r.Topic+"-new")
				rig.Equal(t, "handled once it is created again", runOnce(r, cfg), map[string]int{r.Topic + "-new": 6})
			})
		})
	}
}

func TestANewMemberReadsATopicThatTheOthersHaveNotSeenYet(t *testing.T) {
	underBothProtocols(t, anyCluster, 2, func(t *testing.T, r *rig.Rig) {
		cfg := matching(r)
		cfg.MetadataInterval = time.Hour
		var sink rig.Sink
		r.Start(cfg, sink.Handler()).CatchUp()
		addTopic(r, r.Topic+"-new")
		r.Start(cfg, sink.Handler())
		sink.Exactly(t, 2, 3)
	})
}

func TestLatestAppliesToEveryTopicThatWasThereBeforeItWasSubscribedTo(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		second, third := r.Topic+"-second", r.Topic+"-third"
		addTopic(r, second)
		addTopic(r, third)

		// The first start is split between two members, of which one has committed before the other looks.
		cfg := latest(r)
		cfg.Topics, cfg.Assign = nil, map[string]troupe.Partitions{r.Topic: nil, second: {0}}
		rig.Equal(t, "handled by the first", runOnce(r, cfg), map[string]int{})
		cfg.Assign = map[string]troupe.Partitions{r.Topic: nil, second: {1}}
		rig.Equal(t, "handled by the second", runOnce(r, cfg), map[string]int{})

		cfg.Topics, cfg.Assign = []string{r.Topic, second, third}, nil
		rig.Equal(t, "handled after a topic was added to the config", runOnce(r, cfg), map[string]int{})
	})
}

func TestCommitsOfTheFirstReleaseShowThatAMatchingTopicIsNew(t *testing.T) {
	underBothProtocols(t, anyCluster, 1, func(t *testing.T, r *rig.Rig) {
		r.Commit(r.Group, r.Topic, 0, 0, "troupe/1 n=1")
		addTopic(r, r.Topic+"-new")
		rig.Equal(t, "handled", runOnce(r, matching(r)), map[string]int{r.Topic + "-new": 6})
	})
}
