package coordinator

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/coordinator/assignor"
	"github.com/troupe-go/troupe/kafka"
)

const (
	testBeat      = time.Second
	testSession   = 45 * time.Second
	testRebalance = time.Minute
)

var testTopicID = kafka.TopicID{1}

// script plays the coordinator and the clock for a session that reads the two partitions of topic t.
type script struct {
	*session
	clock time.Time
	// out is the latest request of each kind.
	out map[kmsg.Key]send
}

// move is one input, and the actions that must follow it.
type move struct {
	in   func(*script) input
	want string
}

func play(t *testing.T, edit func(*Group), moves ...[]move) {
	t.Helper()
	sticky, _ := assignor.Builtin("cooperative-sticky")
	group := Group{
		Name: "g", Assignors: []assignor.Assignor{sticky}, RequestTimeout: 30 * time.Second,
		HeartbeatInterval: testBeat, SessionTimeout: testSession, RebalanceTimeout: testRebalance,
	}
	if edit != nil {
		edit(&group)
	}
	s := &script{session: newSession(group, "", false), clock: time.Unix(1e9, 0), out: map[kmsg.Key]send{}}
	for part, moves := range moves {
		for i, m := range moves {
			in := m.in(s)
			var got []string
			for _, a := range s.step(s.clock, in) {
				if text := s.show(a); text != "" {
					got = append(got, text)
				}
			}
			if got := strings.Join(got, ", "); got != m.want {
				t.Fatalf("part %d, move %d (%T): got %q, want %q", part+1, i+1, in, got, m.want)
			}
		}
	}
}

func (s *script) show(a action) string {
	switch a := a.(type) {
	case send:
		s.out[kmsg.Key(a.request.Key())] = a
		return showRequest(a.request)
	case assign:
		return fmt.Sprint("assign ", a.partitions)
	case revoke:
		return fmt.Sprint("revoke ", a.partitions)
	case resume:
		return fmt.Sprint("resume ", a.Generation)
	case report, watch:
		return ""
	}
	return strings.TrimPrefix(fmt.Sprintf("%T", a), "coordinator.")
}

func showRequest(req kmsg.Request) string {
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		return fmt.Sprintf("join %q", req.MemberID) + strings.Repeat(" insisting", len(req.Protocols)-1)
	case *kmsg.ShareGroupHeartbeatRequest:
		if req.SubscribedTopicNames != nil {
			return fmt.Sprint("beat ", req.MemberEpoch, " reading ", req.SubscribedTopicNames)
		}
		return fmt.Sprint("beat ", req.MemberEpoch)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		text := fmt.Sprint("beat ", req.MemberEpoch)
		if req.Topics != nil {
			var owned []int32
			for _, t := range req.Topics {
				owned = append(owned, t.Partitions...)
			}
			text += fmt.Sprint(" owning ", owned)
		}
		return text
	}
	return kmsg.NameForKey(req.Key())
}

func just(in input) func(*script) input { return func(*script) input { return in } }

func after(d time.Duration) func(*script) input {
	return func(s *script) input { s.clock = s.clock.Add(d); return tick{} }
}

// sees is the metadata in which topic t has this id.
func sees(id kafka.TopicID) func(*script) input {
	view := new(actors.View)
	view.Topics = map[string]actors.Topic{"t": {ID: id, Partitions: make([]actors.Partition, 2)}}
	return just(subscribed{topics: []string{"t"}, view: view})
}

func answers(resp kmsg.Response) func(*script) input {
	return func(s *script) input { return answered{send: s.out[kmsg.Key(resp.Key())], response: resp} }
}

func fails(key kmsg.Key, err error) func(*script) input {
	return func(s *script) input { return answered{send: s.out[key], err: err} }
}
