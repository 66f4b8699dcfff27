package combinations_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/pipeline"
	"github.com/troupe-go/troupe/serde"
)

// handlers makes the handler of each of the table's columns.
var handlers = map[string]func(*scene) troupe.Handler{
	"Each":    func(s *scene) troupe.Handler { return troupe.Each(s.handle) },
	"Batches": func(s *scene) troupe.Handler { return troupe.Batches(s.handleBatch) },
	"Actors": func(s *scene) troupe.Handler {
		return troupe.Actors(func(troupe.Partition) troupe.Actor { return troupe.Actor{Record: s.handle} })
	},
	"Collect": func(s *scene) troupe.Handler {
		return troupe.Collect(troupe.Limits{Records: 5, Wait: 50 * time.Millisecond}, func(_ context.Context, c troupe.Collection) error {
			var values []string
			for r := range c.All() {
				values = append(values, string(r.Value))
			}
			return s.downstream(values...)
		})
	},
	"Defer": func(s *scene) troupe.Handler {
		return troupe.Each(func(ctx context.Context, r troupe.Record) error {
			ack := troupe.Defer(ctx)
			go func() { ack.Done(s.handle(ctx, r)) }()
			return nil
		})
	},
	"typed": func(s *scene) troupe.Handler {
		return serde.Each(serde.JSON[string](), func(ctx context.Context, r serde.Record[string]) error {
			r.Record.Value = []byte(`"` + r.Value + `"`)
			return s.handle(ctx, r.Record)
		})
	},
	"pipeline": func(s *scene) troupe.Handler {
		passed := pipeline.Filter(pipeline.From(serde.Bytes()), func(_ context.Context, r serde.Record[[]byte]) (bool, error) {
			return true, s.downstream(string(r.Value))
		})
		h, err := pipeline.To(passed, pipeline.Sink[[]byte]{Topic: s.output, Values: serde.Bytes()}).Handler(s.T.Context())
		rig.Is(s.T, err, nil)
		return h
	},
	// Each key emits its whole state, so the output shows a record that the state has lost or counted twice.
	"keyed actor": func(s *scene) troupe.Handler {
		return keyed.New("seen", serde.JSON[[]string](), keyed.Actor[[]string]{
			Record: func(_ context.Context, k *keyed.Key[[]string], r troupe.Record) error {
				k.State = append(k.State, string(r.Value))
				return cmp.Or(s.downstream(string(r.Value)), k.Emit(troupe.To(s.output), troupe.Message{Key: k.Key, Value: []byte(strings.Join(k.State, ","))}))
			},
		}).Handler()
	},
}

// settings applies each of the table's rows. Those that do nothing here are looked for by the scene.
var settings = map[string]func(*scene, *troupe.Config){
	"concurrency":       func(_ *scene, c *troupe.Config) { c.Concurrency = 4 },
	"ordering: none":    func(_ *scene, c *troupe.Config) { c.Ordering = troupe.Unordered },
	"OrderedBy":         func(*scene, *troupe.Config) {},
	"then: hold":        func(_ *scene, c *troupe.Config) { c.Failure.Then = troupe.Hold },
	"then: skip":        func(_ *scene, c *troupe.Config) { c.Failure.Then = troupe.Skip },
	"then: dead_letter": func(_ *scene, c *troupe.Config) { c.Failure.Then = troupe.DeadLetter },
	"then: park":        func(_ *scene, c *troupe.Config) { c.Failure.Then = troupe.Park },
	"retry_delays":      func(_ *scene, c *troupe.Config) { c.Failure.RetryDelays = []time.Duration{runFor} },
	"dead_letter_key_id": func(_ *scene, c *troupe.Config) {
		c.Failure.DeadLetterKeyID = "k"
		c.Failure.DeadLetterKeys = map[string]troupe.Secret{"k": troupe.NewSecret(base64.StdEncoding.EncodeToString(make([]byte, 32)))}
	},
	"rate_limit":       func(_ *scene, c *troupe.Config) { c.RateLimit = "20/s" },
	"breaker":          func(_ *scene, c *troupe.Config) { c.Failure.Breaker = 3 },
	"transactional_id": func(_ *scene, c *troupe.Config) { c.Producer.TransactionalID = "once" },
	"Commit.Store":     func(s *scene, c *troupe.Config) { c.Commit.Store, c.Commit.AcceptRequeued = &s.store, true },
	"commit.manual":    func(_ *scene, c *troupe.Config) { c.Commit.Manual = true },
	"read_uncommitted": func(_ *scene, c *troupe.Config) { c.Isolation = troupe.ReadUncommitted },
	"assign": func(s *scene, c *troupe.Config) {
		c.Topics, c.Assign = nil, map[string]troupe.Partitions{s.Topic: nil}
	},
	// The pattern would match Troupe's own topics too, if they were not left out.
	"topic_pattern":      func(_ *scene, c *troupe.Config) { c.Topics, c.TopicPattern = nil, ".*topic-.*" },
	"protocol: consumer": func(_ *scene, c *troupe.Config) { c.Membership.Protocol = troupe.ConsumerProtocol },
	"protocol: share": func(_ *scene, c *troupe.Config) {
		c.Membership.Protocol, c.Share.AllowDrops = troupe.ShareProtocol, true // kfake has no backstop topics
	},
	"instance_id":   func(_ *scene, c *troupe.Config) { c.Membership.InstanceID = "one" },
	"reuse_buffers": func(_ *scene, c *troupe.Config) { c.ReuseBuffers = true },
	"group_control": func(_ *scene, c *troupe.Config) { c.GroupControl = true },
	"App":           func(*scene, *troupe.Config) {},
}

// nameInErrors returns the word by which an error must name a feature.
func nameInErrors(feature string) string {
	return cmp.Or(map[string]string{
		"Commit.Store": "commit.store", "read_uncommitted": "isolation", "protocol: share": "share", "then: park": "park", "then: hold": "hold",
	}[feature], keyOf(feature))
}

// offsetStore is an application's.
type offsetStore struct {
	mu      sync.Mutex
	offsets map[troupe.TopicPartition]troupe.StoredOffset
}

func (s *offsetStore) Load(_ context.Context, partitions []troupe.TopicPartition) (map[troupe.TopicPartition]troupe.StoredOffset, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found := map[troupe.TopicPartition]troupe.StoredOffset{}
	for _, tp := range partitions {
		if offset, ok := s.offsets[tp]; ok {
			found[tp] = offset
		}
	}
	return found, nil
}

func (s *offsetStore) Save(_ context.Context, offsets map[troupe.TopicPartition]troupe.StoredOffset) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.offsets, offsets)
	return nil
}
