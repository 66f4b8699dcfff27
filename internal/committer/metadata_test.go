package committer_test

import (
	"testing"

	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
)

func TestAStampIsReadOnlyFromTroupesOwnMetadata(t *testing.T) {
	full := committer.Stamp{Original: 12, TopicID: kafka.TopicID{0xab, 15: 1}}
	surveyed := full.In("cluster", "orders")
	surveyed.Survey = committer.Survey{Subscription: committer.Digest{1}, Topics: committer.Digest{2}}
	const surveyedText = "troupe/1 n=12 id=ab000000000000000000000000000001 home=721364b6f39d0306 sub=0100000000000000 topics=0200000000000000"
	rig.Equal(t, "the text", surveyed.String(), surveyedText)
	for text, want := range map[string]*committer.Stamp{
		surveyedText: &surveyed,
		"troupe/1 n=12 id=ab000000000000000000000000000001": &full,
		full.String():                 &full,
		"+1/" + full.String():         &full,
		"troupe/1 later=x n=3 id=abc": {Original: 3},
		"troupe/1 n=-1":               nil,
		"troupe/1 n=2147483648":       nil,
		"troupe/10 n=3":               nil,
		"n=3":                         nil,
		"":                            nil,
	} {
		if got, ours := committer.ParseStamp(text); ours != (want != nil) || ours && got != *want {
			t.Errorf("%q: got %v, %v; want %v", text, got, ours, want)
		}
	}
}

func TestEveryPartitionOfAReplacedTopicIsNew(t *testing.T) {
	old, next, unknown := kafka.TopicID{1}, kafka.TopicID{2}, kafka.TopicID{}
	for _, c := range []struct {
		stamped, now kafka.TopicID
		want         int32
	}{{old, old, 6}, {old, next, 0}, {unknown, next, 6}, {old, unknown, 6}} {
		if got := (committer.Stamp{Original: 6, TopicID: c.stamped}).For(c.now); got != (committer.Stamp{Original: c.want, TopicID: c.now}) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func FuzzParseStamp(f *testing.F) {
	f.Add("+1/troupe/1 n=12 id=ab000000000000000000000000000001")
	f.Add("troupe/1 later=x n=3 id=abc n=2147483648")
	f.Add("app@h1/<0.77.0>")
	f.Fuzz(func(t *testing.T, text string) {
		rig.AllocatesAtMost(t, 4<<20+64*len(text), func() {
			stamp, ours := committer.ParseStamp(text)
			if again, ok := committer.ParseStamp(stamp.String()); ours && (!ok || again != stamp || stamp.Original < 0) {
				t.Fatalf("%v came back as %v, %v", stamp, again, ok)
			}
		})
	})
}
