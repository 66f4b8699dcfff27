package sim_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

const (
	// progress is how long a healthy partition may stand still in a siege, and siegeLength leaves time to see it do so.
	progress    = 15 * time.Second
	siegeLength = progress + 9*time.Second

	// stalledOutput is the topic that takes no writes.
	stalledOutput = "stalled"
	// culpritAt is the offset of the record at which a partition gets stuck.
	culpritAt = 2
	// outputBytes is the size of the output of a stuck partition's record. A few partitions' fill bufferLimit.
	outputBytes = 8 << 10
	bufferLimit = 256 * troupe.KiB
)

// siege is a run in which many partitions are stuck until the calm, with more in them than memory_limit. They are
// numbered after the feeder's. One more, the last, is healthy, and gets a large batch when the others are stuck.
type siege struct {
	shape
	// Ways has the ways in which the partitions are stuck, each in turn.
	Ways []way
	// Joiner adds a second member on the way.
	Joiner bool
	// Released says that the calm cures nothing: an operator has to release the records.
	Released bool
}

// shape is what each stuck partition holds. One batch has PerBatch records.
type shape struct {
	Stuck, Batches, PerBatch, RecordBytes int
	// Compressed batches shrink to a tenth.
	Compressed bool
}

var shapes = []shape{
	{Stuck: 3, Batches: 2, PerBatch: 20, RecordBytes: 16},
	{Stuck: 30, Batches: 2, PerBatch: 4, RecordBytes: 8 << 10},
	{Stuck: 16, Batches: 2, PerBatch: 8, RecordBytes: 8 << 10, Compressed: true},
	{Stuck: 6, Batches: 2, PerBatch: 16, RecordBytes: 16 << 10},
	{Stuck: 2, Batches: 1, PerBatch: 40, RecordBytes: 32 << 10, Compressed: true},
}

// way is a way to be stuck.
type way string

const (
	fails            way = "fails"
	panics           way = "panics"
	hangs            way = "hangs"
	retriesLater     way = "retries-later"
	postpones        way = "postpones"
	neverAcks        way = "never-acks"
	paused           way = "paused"
	outputStalls     way = "output-stalls"
	deadLettersStall way = "dead-letters-stall"
)

func (t twists) besieged() bool { return t.Siege.Stuck > 0 }

// allPartitions counts those of the input.
func (p plan) allPartitions() int {
	if p.besieged() {
		return p.Partitions + p.Siege.Stuck + 1
	}
	return p.Partitions
}

// wayOf returns how a partition of the input is stuck, or "" for a healthy one.
func (p plan) wayOf(partition int32) way {
	if i := int(partition) - p.Partitions; i >= 0 && i < p.Siege.Stuck {
		return p.Siege.Ways[i%len(p.Siege.Ways)]
	}
	return ""
}

// laySiege is the storm of a siege.
func (w *world) laySiege(d *dice) {
	stall := kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: stalledOutput, Err: kerr.NotEnoughReplicas, Count: -1}
	if w.Then == troupe.DeadLetter {
		stall.Topic = deadLetters
	}
	defer w.Fake.Fault(stall).Remove()

	var stuck []int32
	for partition := range int32(w.allPartitions()) {
		if way := w.wayOf(partition); way != "" {
			stuck = append(stuck, partition)
			until := time.Now().Add(siegeLength + patience).UnixNano()
			w.write(history.Event{Kind: history.Stuck, Topic: input, Partition: partition, Until: until, Note: string(way)})
		}
	}
	w.fill(w.Siege.shape, stuck...)
	w.join(0)
	time.Sleep(d.upTo(2 * time.Second))
	if w.Siege.Joiner {
		w.join(1)
	}
	time.Sleep(3 * time.Second)
	w.fill(pick(d, shapes...), int32(w.allPartitions()-1))
	end, _ := w.storming.Deadline()
	time.Sleep(time.Until(end) - time.Millisecond)
	w.remarkOnMembers()
	<-w.storming.Done()
}

// fill writes batches of an exact shape, through franz-go. Nine records in ten have the culprit's key.
func (w *world) fill(s shape, partitions ...int32) {
	codec, noise := kgo.NoCompression(), s.RecordBytes
	if s.Compressed {
		codec, noise = kgo.SnappyCompression(), s.RecordBytes/20
	}
	client := w.Client(kgo.ManualFlushing(), kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(2<<20))
	defer client.Close()
	random := rand.NewChaCha8([32]byte{})
	for batch := range s.Batches {
		for i := batch * s.PerBatch; i < (batch+1)*s.PerBatch; i++ {
			key, value := []byte("hot"), make([]byte, s.RecordBytes)
			if i%10 == 9 || w.exactlyOnce() && i != culpritAt { // whose output then piles up behind the culprit
				key = fmt.Append(nil, i)
			}
			_, _ = random.Read(value[:noise]) // never fails
			copy(value, fmt.Sprintf("%06d", i))
			for _, partition := range partitions {
				client.Produce(context.Background(), &kgo.Record{Topic: input, Partition: partition, Key: key, Value: value}, w.filled)
			}
		}
		if err := client.Flush(context.Background()); err != nil {
			w.t.Fatal(err)
		}
	}
}

func (w *world) filled(r *kgo.Record, err error) {
	if err != nil {
		w.complain("filling %s-%d: %v", r.Topic, r.Partition, err)
		return
	}
	e := history.Event{Kind: history.Produced, Topic: input, Partition: r.Partition}
	e.Add(r.Offset, history.Digest(r.Key, r.Value))
	w.write(e)
}

// outputOf returns what a record emits, and where to.
func (w *world) outputOf(r troupe.Record) (troupe.Target, troupe.Message) {
	topic, value := output, originOf(r).encode()
	way := w.wayOf(r.Partition)
	if way != "" {
		value = append(value, make([]byte, outputBytes)...)
	}
	if way == outputStalls {
		topic = stalledOutput
	}
	return troupe.To(topic), troupe.Message{Key: r.Key, Value: value}
}

// sticks reports whether a record is one that its partition is still stuck at.
func (w *world) sticks(r troupe.Record) bool {
	way := w.wayOf(r.Partition)
	all := way == deadLettersStall || way == neverAcks && r.Partition%2 == 0
	return way != "" && w.besieging.Err() == nil && (r.Offset == culpritAt || all)
}

// stick does to a call what its partition's way says. A call that will never be acked is left to its caller.
func (c *call) stick(ctx context.Context) error {
	i := slices.IndexFunc(c.open, c.w.sticks)
	if i < 0 {
		return nil
	}
	culprit := c.open[i]
	way := c.w.wayOf(culprit.Partition)
	c.blame(c.open[i:i+1], "calls were stuck: "+string(way))
	end, _ := c.w.besieging.Deadline()
	switch way {
	case fails:
		return errPlanned
	case deadLettersStall:
		return troupe.Poison(errPlanned)
	case panics:
		panic(errPlanned)
	case hangs:
		c.tell(history.Hung, c.open)
		<-c.w.besieging.Done()
		return ctx.Err()
	case retriesLater:
		return troupe.RetryAfter(time.Until(end), errPlanned)
	case postpones:
		c.end(history.Finished, i)
		return troupe.Postpone(culprit.Offset, time.Until(end))
	case paused:
		c.pause(troupe.ConsumerOf(ctx), originOf(culprit).TopicPartition, end)
	case neverAcks:
		c.unacked = true
	}
	return nil
}
