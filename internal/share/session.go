package share

import (
	"context"
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/supervisor"
)

var (
	errSessionEnded = errors.New("the share session was restarted")
	errExpired      = errors.New("no renewal was answered before the lock ran out")
)

// session is the actor of one broker's share session. The broker ties that to a socket, and serves one request at a
// time: an ack can neither pass a waiting fetch nor take another socket. Closing the socket frees the locks.
type session struct {
	g      *Group
	broker *broker
	lane   *actors.Lane
	hangUp context.CancelFunc
	timer  supervisor.Timer

	// epoch is that of the next request. Zero opens the session, which only a fetch with no acks can.
	epoch int32
	// listed has the partitions that the broker fetches from, named in a request or not.
	listed map[key]bool
	// lock is how long a lock lasts, as the broker last said.
	lock time.Duration
	// out is the request in flight, or nil.
	out *request
	// doubtedAt is when the broker last said that it has no such session. Locks from before are renewed at once.
	doubtedAt time.Time
	// probeAt is when a fetch is next to look at the partitions that seem idle.
	probeAt time.Time
	// notBefore is the end of a backoff, after so many failures.
	notBefore time.Time
	failures  int
}

func (s *session) Receive(ctx actor.Context) {
	s.g.mu.Lock()
	defer s.g.mu.Unlock()
	switch msg := ctx.Message().(type) {
	case *actor.Started:
		s.connect()
		s.advance(ctx)
	case wake:
		s.advance(ctx)
	case answer:
		s.take(msg)
		s.advance(ctx)
	case *actor.Stopping:
		s.hangUp()
		s.endRequest()
		for _, p := range s.partitions() {
			p.lose(everything, errSessionEnded)
		}
		s.g.leaveLine(s.broker)
		s.g.requestEnded()
		s.g.wakeAll() // others may have waited for its request, or for its locks
	}
}

// connect gives the session a new socket, which is dialled for its first request.
func (s *session) connect() {
	sockets, hangUp := context.WithCancel(context.Background())
	s.lane, s.hangUp, s.epoch = actors.NewLane(sockets), hangUp, 0
}

func (s *session) partitions() (own []*Partition) {
	for _, p := range s.g.partitions {
		if p.broker == s.broker {
			own = append(own, p)
		}
	}
	return own
}

// advance gives up the locks that have run out, and sends the next request if one is due.
func (s *session) advance(ctx actor.Context) {
	s.broker.woken.Store(false)
	alarm, partitions := alarm{now: time.Now()}, s.partitions()
	for _, p := range partitions {
		s.expire(p, &alarm)
		// A worker that does not come back must not keep records from members that work.
		if p.reader == nil && len(p.locks.spans) > 0 && alarm.due(p.closedAt.Add(s.lock)) {
			p.handBack(alarm.now, func(*span) bool { return true })
		}
	}
	if s.out == nil && alarm.due(s.notBefore) {
		if s.out = s.plan(partitions, &alarm); s.out != nil {
			out, to := s.out, s.g.cfg.Cluster.At(s.g.cfg.Cluster.View().Brokers[s.broker.node].Addr, s.lane)
			supervisor.Go(ctx, func(ctx context.Context) answer { return s.g.ask(ctx, to, out) })
		}
	}
	alarm.set(ctx, &s.timer)
}

// expire is for a broker that has fallen silent, or a process that was frozen. Others may have those records by now.
func (s *session) expire(p *Partition, alarm *alarm) {
	var expired []span
	for _, span := range p.locks.spans {
		if span.state.unfinished() && alarm.due(span.lockedAt.Add(s.lock)) {
			expired = append(expired, span)
		}
	}
	for _, span := range expired {
		p.lose(span.Range, errExpired)
	}
	if len(expired) > 0 {
		s.g.requestEnded()
		s.g.wakeAll()
	}
}

// endRequest gives back what the request in flight has reserved, and returns that request.
func (s *session) endRequest() *request {
	out := s.out
	s.out, s.broker.asking = nil, 0
	if out != nil {
		out.lease.Release()
		for _, p := range out.partitions {
			p.fetching = false
		}
	}
	return out
}
