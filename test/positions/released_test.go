package positions_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/deadletter"
	"github.com/troupe-go/troupe/internal/rig"
)

// restoreRelease fills a cluster with all that a run of the first release left in one. That run handled offsets
// 0 and 3 of orders, and never saw 5. It left a replay of 1, a dead letter of 2, and a retry of 4.
func restoreRelease(t *testing.T, payload string) *rig.Rig {
	var topics []struct {
		Name     string
		Records  []struct{ Key, Value []byte }
		Offset   int64
		Metadata string
	}
	text, err := os.ReadFile("testdata/release-1-" + payload + ".json")
	rig.Is(t, err, nil)
	rig.Is(t, json.Unmarshal(text, &topics), nil)
	r := &rig.Rig{Cluster: fake(t), T: t, Topic: "orders", Group: "billing", Partitions: 1}
	for _, topic := range topics {
		r.CreateTopic(topic.Name, 1)
		for _, record := range topic.Records {
			r.Produce(&kgo.Record{Topic: topic.Name, Key: record.Key, Value: record.Value})
		}
		if topic.Offset >= 0 {
			// A broker cannot be told which id to give a topic.
			id := r.Fake.TopicInfo(topic.Name).TopicID
			metadata := regexp.MustCompile(`id=\w{32}`).ReplaceAllString(topic.Metadata, "id="+hex.EncodeToString(id[:]))
			r.Commit(r.Group, topic.Name, 0, topic.Offset, metadata)
		}
	}
	return r
}

func describe(r troupe.Record) string {
	header, _ := r.Headers.Get("h")
	return fmt.Sprintf("%s/%d/%d at %d: %s, %s, %s", r.Topic, r.Partition, r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, header)
}

func TestWhatTheFirstReleaseStoredIsReadWhole(t *testing.T) {
	t.Parallel()
	for _, payload := range []string{"raw", "encrypted"} {
		t.Run(payload, func(t *testing.T) {
			t.Parallel()
			r := restoreRelease(t, payload)
			cfg := r.Config()
			cfg.StartAt, cfg.Failure.Then = troupe.None, troupe.DeadLetter
			cfg.Failure.RetryDelays = []time.Duration{time.Minute}
			cfg.Failure.DeadLetterKeyID = "k1"
			cfg.Failure.DeadLetterKeys = map[string]troupe.Secret{"k1": troupe.NewSecret(base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{7}, 32)))}
			var sink rig.Sink
			m := r.Start(cfg, sink.Handler())
			sink.WaitLen(t, 3)
			m.CatchUp()
			m.Close()
			rig.Equal(t, "handled", slices.Sorted(slices.Values(sink.Offsets(0))), []int64{1, 4, 5})
			var got []string
			for _, record := range sink.All() {
				if record.Offset != 5 {
					got = append(got, describe(record))
				}
			}

			store, err := deadletter.Open(t.Context(), cfg, deadletter.Options{})
			rig.Is(t, err, nil)
			defer func() { rig.Is(t, store.Close(t.Context()), nil) }()
			for e, err := range store.Entries(t.Context(), deadletter.Filter{}) {
				rig.Is(t, err, nil)
				got = append(got, fmt.Sprintf("%s; %s failed %d times: %s", describe(e.Record), e.Group, e.Attempts, e.Error))
			}
			slices.Sort(got)
			rig.Equal(t, "the replay, the dead letter and the retry", got, []string{
				"orders/0/1 at 946684800001: key 1, value 1, 1",
				"orders/0/2 at 946684800002: key 2, value 2, 2; billing failed 2 times: boom",
				"orders/0/4 at 946684800004: key 4, value 4, 4",
			})
		})
	}
}
