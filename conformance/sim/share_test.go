package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

func TestQueuesDropNoRecordUnderSeededFaults(t *testing.T) { simulateSeeds(t, shareForm) }

const (
	shareStream = 30
	// deliveryLimit is the group's, as members read it. They set a record aside from the delivery before that on.
	deliveryLimit = 6
)

// shareBrokerConfigs has a delivery limit that is never reached. kfake has no backstop topic, and would drop what
// Kafka writes there. Members go by the group's own limit, which kfake stores and does not apply.
var shareBrokerConfigs = map[string]string{
	"group.share.heartbeat.interval.ms":   fmt.Sprint(heartbeat.Milliseconds()),
	"group.share.session.timeout.ms":      fmt.Sprint(sessionTimeout.Milliseconds()),
	"group.share.record.lock.duration.ms": fmt.Sprint(sessionTimeout.Milliseconds()),
	"share.record.lock.sweep.interval.ms": "200",
	"group.share.delivery.count.limit":    "1000",
}

// shareTwists are the twists of a share group.
type shareTwists struct {
	// MaxCalls is max_concurrency, and LongJobs has some calls outlast a renewal of their lock.
	MaxCalls int
	LongJobs bool
}

func (p plan) shares() bool { return p.Assignor == "share" }

// makeShared turns a plan into one for a share group, and leaves out what that refuses.
func (p *plan) makeShared(d *dice) {
	p.Assignor, p.Static, p.RetryTopic, p.CommitEvery = "share", false, false, 0
	if p.exactlyOnce() {
		p.Output = "at least once"
	}
	p.stir(d)
	p.twistKeys(d)
	p.Then = pick(d, troupe.DeadLetter, troupe.DeadLetter, troupe.DeadLetter, troupe.Skip)
	p.Seeks, p.Truncations, p.Releases, p.Parks, p.Unordered = false, false, false, false, true
	p.Aborts = p.Aborts && !p.Tight // as in twist
	p.shareTwists = shareTwists{MaxCalls: pick(d, 0, 0, 1, 4), LongJobs: d.oneIn(3) && p.HandlerTimeout == 0}
}

func (p plan) configureShare(cfg *troupe.Config) {
	cfg.Membership = troupe.MembershipConfig{Protocol: troupe.ShareProtocol, HeartbeatInterval: heartbeat}
	cfg.Commit, cfg.Share.AllowDrops, cfg.MaxConcurrency = troupe.CommitConfig{}, true, p.MaxCalls
	if p.LongJobs {
		cfg.DrainTimeout = 4 * longJob
	}
}

// longJob is longer than a lock lasts.
const longJob = sessionTimeout + time.Second

// witnessAcks sees a request before the broker does, and notes the offsets that it would end for good.
func (w *world) witnessAcks(member string, key kmsg.Key, request []byte) {
	if key != kmsg.ShareFetch && key != kmsg.ShareAcknowledge {
		return
	}
	note := func(topic [16]byte, partition int32, acks kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch) {
		const release, renew = 2, 4
		if len(acks.AcknowledgeTypes) != 1 {
			w.complain("%s sent acks of mixed types, which the history cannot follow", member)
		} else if kind := acks.AcknowledgeTypes[0]; kind == renew {
			w.count("locks renewed")
		} else if kind == release {
			w.count("hand-backs")
		} else if topic == w.Fake.TopicInfo(input).TopicID {
			offsets := history.Run{First: acks.FirstOffset, Last: acks.LastOffset, Count: acks.LastOffset - acks.FirstOffset + 1}
			w.write(history.Event{Kind: history.Acknowledged, Member: member, Topic: input, Partition: partition, Run: offsets})
		}
	}
	switch req, _, _ := decode(request, nil); req := req.(type) {
	case *kmsg.ShareFetchRequest:
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				for _, acks := range p.AcknowledgementBatches {
					note(t.TopicID, p.Partition, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch(acks))
				}
			}
		}
	case *kmsg.ShareAcknowledgeRequest:
		for _, t := range req.Topics {
			for _, p := range t.Partitions {
				for _, acks := range p.AcknowledgementBatches {
					note(t.TopicID, p.Partition, acks)
				}
			}
		}
	}
}

// witnessDeliveries notes the records that the broker has delivered so often that a member may set them aside. Only a
// fault, a pause or an outage can excuse that: members that come and go must not.
func (w *world) witnessDeliveries(member string, request, reply []byte) {
	_, resp, _ := decode(request, reply)
	fetched, _ := resp.(*kmsg.ShareFetchResponse)
	if fetched == nil {
		return
	}
	for _, t := range fetched.Topics {
		for _, p := range t.Partitions {
			tp := troupe.TopicPartition{Topic: input, Partition: p.Partition}
			for _, r := range p.AcquiredRecords {
				w.add(line{history.Event{Member: member, Topic: input, Partition: p.Partition}, func() string {
					return fmt.Sprintf("acquires %d..%d, at delivery %d", r.FirstOffset, r.LastOffset, r.DeliveryCount)
				}})
				for offset := r.FirstOffset; offset <= r.LastOffset && r.DeliveryCount >= deliveryLimit-1; offset++ {
					w.count(fmt.Sprint("records at delivery ", r.DeliveryCount))
					if !w.faultless() || w.Pauses || w.saw("outages") {
						w.mark(origin{tp, offset}, blamed)
					}
				}
			}
		}
	}
}
