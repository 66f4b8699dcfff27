package sim_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
)

// witness sees each exchange before its reply is delivered. It takes commits from the broker's own state, so that the
// history has those whose replies were lost, and does not rest on Troupe's word.
func (w *world) witness(member string, key kmsg.Key, request, reply []byte) {
	if key == kmsg.ShareFetch {
		w.witnessDeliveries(member, request, reply)
		return
	}
	if !slices.Contains([]kmsg.Key{kmsg.Fetch, kmsg.Metadata, kmsg.ApiVersions, kmsg.ListOffsets}, key) {
		w.remark(member, func() string { return describe(request, reply) })
	}
	if !slices.Contains([]kmsg.Key{kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.EndTxn}, key) {
		return
	}
	w.witnessing.Lock()
	defer w.witnessing.Unlock()
	info := w.Fake.GroupInfo(group)
	if info == nil {
		return
	}
	for topic, partitions := range info.Commits {
		for partition, commit := range partitions {
			tp := troupe.TopicPartition{Topic: topic, Partition: partition}
			if known, ok := w.committed[tp]; ok && known == commit.Offset {
				continue
			}
			w.committed[tp] = commit.Offset
			e := history.Event{Kind: history.Committed, Topic: topic, Partition: partition, Offset: commit.Offset}
			if key != kmsg.OffsetFetch {
				e.Member = member
			}
			w.write(e)
		}
	}
}

// decode returns an exchange, and the length of its reply's header. The response is nil if there was none.
func decode(request, reply []byte) (kmsg.Request, kmsg.Response, int) {
	r := kbin.Reader{Src: request[4:]}
	req := kmsg.RequestForKey(r.Int16())
	req.SetVersion(r.Int16())
	r.Int32()
	r.NullableString()
	resp, header := req.ResponseKind(), 8
	if req.IsFlexible() {
		kmsg.SkipTags(&r)
		header++
	}
	if req.ReadFrom(r.Src) != nil || reply == nil || resp.ReadFrom(reply[header:]) != nil {
		return req, nil, 0
	}
	return req, resp, header
}

// describe returns an exchange as text, without the fields that are empty or that only pad it.
func describe(request, reply []byte) string {
	req, resp, _ := decode(request, reply)
	if resp == nil {
		return kmsg.NameForKey(req.Key()) + " has no reply"
	}
	asked, _ := json.Marshal(req) // neither holds anything that JSON cannot
	answered, _ := json.Marshal(resp)
	return padding.ReplaceAllString(fmt.Sprintf("%s %s => %s", kmsg.NameForKey(req.Key()), asked, answered), "")
}

var padding = regexp.MustCompile(`,?"UnknownTags":\{\}|"(\w+":(null|\{\}|"")|(Version|Group|ErrorCode":0|\w+Millis|Protocol\w*|\w*Metadata|Records|LeaderEpoch)(":("[^"]*"|-?\d+))?|TopicID":\[[^]]*\]),|"`)
