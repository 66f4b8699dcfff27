package coordinator

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// leaveTimeout is short, since a failure to leave costs the group only its session timeout.
const leaveTimeout = 2 * time.Second

// protocol is the part of a state machine that differs between kinds of membership.
type protocol interface {
	// take applies an input to the state, and advance then does what the state calls for.
	take(input)
	advance()
	// forget drops the generation, after the partitions have been lost.
	forget(cause error)
	settled() bool
}

// session is the state machine of a membership, with what all protocols share.
type session struct {
	Group
	protocol protocol
	now      time.Time
	actions  []action
	alarm    time.Time // when to tick; zero for never

	subscribed
	// unnamed says that an assigned topic is not in the view yet.
	unnamed    bool
	memberID   string
	generation int32
	// round changes whenever answers to earlier requests cease to matter.
	round int
	owned map[kafka.TopicPartition]bool
	// revoking counts the revokes that are not yet released.
	revoking   int
	committing bool
	expires    time.Time
	failures   int
	// stopping is set once asked, and ended once the group needs no more from this member.
	stopping, leaving, ended bool
}

func newSession(group Group, memberID string, manual bool) *session {
	s := &session{Group: group, memberID: memberID, generation: -1, owned: map[kafka.TopicPartition]bool{}}
	switch {
	case manual:
		s.InstanceID = "" // a commit that has one claims to be a member's
		s.protocol = &manualAssignment{session: s}
	case group.Share:
		s.protocol = newShareProtocol(s)
	case group.Consumer:
		s.protocol = newConsumerProtocol(s)
	default:
		s.protocol = newClassic(s)
	}
	return s
}

// step is the whole interface of the machine.
func (s *session) step(now time.Time, in input) []action {
	s.now, s.actions, s.alarm = now, nil, time.Time{}
	if s.canExpire() && !now.Before(s.expires) {
		s.lose(ErrSessionExpired)
	}
	switch in := in.(type) {
	case subscribed:
		s.subscribed = in
	case released:
		s.revoking--
	case stop:
		s.stopping = true
	case stale:
		// Any number of these cause one rejoin: the first makes the rest name a past generation.
		if s.committing && in.Generation == s.generation {
			s.lose(in.Reason)
		}
	}
	if s.stopping {
		s.revokeAllBut(nil)
	}
	if !s.ended {
		s.protocol.take(in)
	}
	if !s.ended {
		s.protocol.advance()
	}
	if s.ended && s.stopping && s.revoking == 0 {
		s.do(left{})
	}
	if s.canExpire() {
		s.due(s.expires)
	}
	return s.actions
}

// canExpire reports whether the partitions depend on a session with the coordinator. A share group's locks do not.
func (s *session) canExpire() bool { return s.generation >= 0 && !s.Share }

func (s *session) do(a action) { s.actions = append(s.actions, a) }

// due reports whether a time has come, and otherwise sets the alarm for it.
func (s *session) due(at time.Time) bool {
	if !s.now.Before(at) {
		return true
	}
	if s.alarm.IsZero() || at.Before(s.alarm) {
		s.alarm = at
	}
	return false
}

func (s *session) send(request kmsg.Request, timeout time.Duration) {
	s.do(send{request: request, timeout: timeout, round: s.round, at: s.now})
}

// heartbeatTimeout leaves time to try another socket within the session.
func (s *session) heartbeatTimeout() time.Duration { return min(s.RequestTimeout, s.SessionTimeout/3) }

// alive notes that the coordinator counted this member in at some time.
func (s *session) alive(at time.Time) {
	if until := at.Add(s.SessionTimeout); until.After(s.expires) {
		s.expires = until
	}
}

func (s *session) resume() {
	s.committing = true
	s.do(resume{s.identity()})
}

func (s *session) identity() committer.Identity {
	return committer.Identity{MemberID: s.memberID, InstanceID: s.InstanceID, Generation: s.generation}
}

func (s *session) suspend() {
	s.committing = false
	s.do(suspend{})
}

func (s *session) instanceID() *string {
	if s.InstanceID == "" {
		return nil
	}
	return &s.InstanceID
}

func (s *session) wants(topic string) bool {
	_, found := slices.BinarySearch(s.topics, topic)
	return found
}

func sorted(partitions map[kafka.TopicPartition]bool) []kafka.TopicPartition {
	return slices.SortedFunc(maps.Keys(partitions), kafka.TopicPartition.Compare)
}

// revokeAllBut lets go of the owned partitions that are not in keep.
func (s *session) revokeAllBut(keep map[kafka.TopicPartition]bool) {
	gone := maps.Clone(s.owned)
	maps.DeleteFunc(gone, func(tp kafka.TopicPartition, _ bool) bool { return keep[tp] })
	if len(gone) > 0 {
		maps.DeleteFunc(s.owned, func(tp kafka.TopicPartition, _ bool) bool { return gone[tp] })
		s.revoking++
		s.do(revoke{sorted(gone)})
	}
}

// gain starts the partitions of target that are not owned yet.
func (s *session) gain(target map[kafka.TopicPartition]bool) {
	gained := maps.Clone(target)
	maps.DeleteFunc(gained, func(tp kafka.TopicPartition, _ bool) bool { return s.owned[tp] })
	if len(gained) > 0 && !s.stopping {
		maps.Copy(s.owned, gained)
		s.do(assign{sorted(gained)})
	}
}

func (s *session) lose(cause error) {
	s.suspend()
	s.do(lose{cause})
	clear(s.owned)
	s.generation = -1
	s.protocol.forget(cause)
}

// refused deals with an error that no protocol has a rule of its own for. It
// returns when to try again, unless the error has ended the membership.
func (s *session) refused(request kmsg.Request, err error) time.Time {
	if !actors.Retriable(err) {
		described := groupError(s.Name, kmsg.Key(request.Key()), "", err)
		errors.As(err, &described)
		s.giveUp(described)
		return time.Time{}
	}
	return s.backOff(request, err)
}

// backOff counts a failure, and returns when to try again.
func (s *session) backOff(request kmsg.Request, err error) time.Time {
	s.failures++
	if actors.Persistent(s.failures) {
		s.do(report{telemetry.GroupRequestFailed{Request: kmsg.NameForKey(request.Key()), Err: err}})
	}
	return s.now.Add(actors.RetryBackoff.Delay(s.failures))
}

// giveUp ends the membership. A member still leaves, so that the group need not
// wait out its session, unless it was fenced: its place is then another's.
func (s *session) giveUp(err error) {
	s.stopping, s.ended = true, s.generation < 0 || errors.Is(err, kafka.FencedInstanceID)
	s.do(fail{err})
	s.lose(err)
}

func (s *session) leftGroup(err error) {
	s.do(report{telemetry.Left{MemberID: s.memberID, Err: err}})
	s.ended, s.generation = true, -1
}
