package versions_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

// speaks reports whether the trial's requests of an API will be of this version or a later one.
func (r *trial) speaks(api kmsg.Key, version int16) bool {
	pin, pinned := r.cfg.APIVersions[api.Name()]
	return r.server.served[api].Max >= version && (!pinned || pin >= version)
}

func describe(offset int64, key, value, tenant []byte, at time.Time) string {
	return fmt.Sprintf("%d %s %s %s %d", offset, key, value, tenant, at.UnixMilli())
}

func describeAll(records []troupe.Record) (lines []string) {
	for _, r := range records {
		tenant, _ := r.Headers.Get("tenant")
		lines = append(lines, describe(r.Offset, r.Key, r.Value, tenant, r.Timestamp))
	}
	return lines
}

// records sends one record under each codec, reads them back in three ways, and looks their offsets up.
func records(r *trial) {
	r.create()
	client, tp := r.connect(), r.TP(1)
	codecs := []troupe.Compression{troupe.Uncompressed, troupe.Gzip, troupe.Snappy, troupe.LZ4}
	if r.speaks(kmsg.Produce, 7) && r.speaks(kmsg.Fetch, 10) {
		codecs = append(codecs, troupe.Zstd)
	}
	base := time.Now().Add(-time.Hour)
	var want, witnessed []string
	for i, codec := range codecs {
		m := troupe.Message{
			Key: []byte(codec), Value: []byte(strings.Repeat("value", 100)), Timestamp: base.Add(time.Duration(i) * time.Minute),
			Headers: troupe.NewHeaders(troupe.Header{Key: "tenant", Value: []byte("acme")}),
		}
		sent, err := client.SendSync(r.ctx, troupe.To(r.Topic).Partition(1).Compression(codec), m)
		r.ok(err)
		rig.Equal(r.T, "the offset", sent[0].Offset, int64(i))
		want = append(want, describe(int64(i), m.Key, m.Value, []byte("acme"), m.Timestamp))
	}
	for _, k := range r.ReadAll(r.Topic) {
		witnessed = append(witnessed, describe(k.Offset, k.Key, k.Value, k.Headers[0].Value, k.Timestamp))
	}
	rig.Equal(r.T, "what another client reads", witnessed, want)

	fetched, err := client.Fetch(r.ctx, tp, 1, troupe.FetchOptions{})
	r.ok(err)
	rig.Equal(r.T, "what a fetch reads", describeAll(fetched.Records), want[1:])
	rig.Equal(r.T, "the end", fetched.End, int64(len(want)))

	var sink rig.Sink
	cfg := r.cfg
	cfg.Group, cfg.Topics, cfg.Assign = "", nil, map[string]troupe.Partitions{r.Topic: {0, 1}}
	m := r.Start(cfg, sink.Handler())
	rig.Equal(r.T, "what a consumer reads", describeAll(sink.WaitLen(r.T, len(want))), want)
	for origin, offset := range map[troupe.Origin]int{troupe.Earliest: 0, troupe.Latest: len(want), troupe.At(base.Add(90 * time.Second)): 2} {
		offsets, err := client.Offsets(r.ctx, origin, tp)
		r.ok(err)
		rig.Equal(r.T, "the offset at "+string(origin), offsets[tp], int64(offset))
	}
	// This one comes through the fetch session, where there is one.
	_, err = client.SendSync(r.ctx, troupe.To(r.Topic).Partition(0), troupe.Message{Key: []byte("late")})
	r.ok(err)
	rig.Equal(r.T, "the last key", string(sink.WaitLen(r.T, len(want)+1)[len(want)].Key), "late")
	m.Close()
}

// transactions commits, aborts, and commits again, each time with a record and an offset.
func transactions(r *trial) {
	r.create()
	r.cfg.Producer.TransactionalID = r.Name("transactions")
	client, undo := r.connect(), errors.New("undo")
	for i, outcome := range []error{nil, undo, nil, undo} {
		rig.Is(r.T, client.Transact(r.ctx, func(txn *troupe.Transaction) error {
			_, err := txn.Send(r.ctx, troupe.To(r.Topic).Partition(0), troupe.Message{Value: fmt.Append(nil, i)}).Wait(r.ctx)
			r.ok(err)
			r.ok(txn.AddOffsets(r.ctx, troupe.GroupOffsets{Group: r.Group, Offsets: map[troupe.TopicPartition]troupe.Offset{r.TP(1): troupe.OffsetAt(int64(i))}}))
			return outcome
		}), outcome)
	}
	var witnessed, streamed []string
	for _, k := range r.ReadAll(r.Topic) {
		witnessed = append(witnessed, string(k.Value))
	}
	rig.Equal(r.T, "what another client reads", witnessed, []string{"0", "2"})
	for record, err := range client.Stream(r.ctx, r.TP(0), troupe.StreamOptions{ToEnd: true}) {
		r.ok(err)
		streamed = append(streamed, string(record.Value))
	}
	rig.Equal(r.T, "what a stream reads", streamed, witnessed)
	rig.Eventually(r.T, "the offset of the last commit is stored", func() bool { return r.Offsets()[1] == 2 })
}

// explicitTransactions holds the producer to the protocol in which it adds partitions and groups itself.
func explicitTransactions(r *trial) {
	r.cfg.APIVersions["end_txn"] = min(4, r.server.served[kmsg.EndTxn].Max)
	transactions(r)
}

// timedOutTransaction holds an exactly-once consumer's first output until the coordinator has aborted it.
// Under the older protocol, the consumer must then ask the coordinator whether a rival has its id.
func timedOutTransaction(r *trial) {
	r.create()
	r.Feed(1)
	out := r.Cluster.Topic(1)
	r.cfg.APIVersions["end_txn"] = min(4, r.server.served[kmsg.EndTxn].Max)
	r.cfg.Producer.TransactionalID, r.cfg.Producer.TransactionTimeout = r.Name("transactions"), time.Second
	var written rig.Log[struct{}]
	aborted, release := context.WithCancel(r.ctx)
	defer release()
	r.cfg.Producer.Middleware = []troupe.SendMiddleware{func(next troupe.SendFunc) troupe.SendFunc {
		return func(ctx context.Context, to troupe.Target, m troupe.Message) troupe.Future {
			sent := next(ctx, to, m)
			if _, err := sent.Wait(r.ctx); err == nil {
				written.Add(struct{}{})
				<-aborted.Done()
			}
			return sent
		}
	}}
	m := r.Start(r.cfg, troupe.Each(func(ctx context.Context, record troupe.Record) error {
		return troupe.Emit(ctx, record, troupe.To(out), record.Message())
	}))
	written.WaitLen(r.T, 1)
	rig.Equal(r.T, "the output once the transaction is over", len(r.ReadAll(out)), 0)
	release()
	rig.Eventually(r.T, "all is committed", func() bool { return r.Offsets()[0] == 1 && r.Offsets()[1] == 1 })
	m.Close()
	rig.Equal(r.T, "the output", len(r.ReadAll(out)), 2)
}
