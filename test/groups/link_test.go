package groups_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
)

// link stands between one member and the cluster, so that the same faults can be
// staged on kfake and on real Kafka. Like a broker, it serves a socket's requests one at a time.
type link struct {
	// traffic has each request as it arrives, and the type of each response before it is delivered.
	traffic rig.Log[any]
	open    atomic.Int64 // sockets

	mu    sync.Mutex
	rules []*rule
}

// exchange is one request on its way through.
type exchange struct {
	// Context ends with the socket.
	context.Context
	request  kmsg.Request
	frame    []byte
	upstream net.Conn
}

// rule may answer in the broker's place. A nil response cuts the socket.
type rule func(*exchange) (response kmsg.Response, applies bool)

// through is the option that puts the link in place.
func (l *link) through(cfg *troupe.Config) {
	dial := cfg.Dialer
	cfg.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		upstream, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		near, far := net.Pipe()
		l.open.Add(1)
		go l.serve(far, upstream)
		return near, nil
	}
}

// on gives answer every request of type R, until the rule is lifted.
func on[R kmsg.Request](l *link, answer func(*exchange, R) kmsg.Response) (lift func()) {
	r := rule(func(e *exchange) (kmsg.Response, bool) {
		if req, ok := e.request.(R); ok {
			return answer(e, req), true
		}
		return nil, false
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rules = append([]*rule{&r}, l.rules...)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.rules = slices.DeleteFunc(slices.Clone(l.rules), func(other *rule) bool { return other == &r })
	}
}

// refuse answers the next requests of type R with one code each.
func refuse[R kmsg.Request](l *link, codes ...kafka.Code) {
	var seen atomic.Int64
	on(l, func(e *exchange, req R) kmsg.Response {
		if n := int(seen.Add(1)); n <= len(codes) {
			return refusal(req, codes[n-1])
		}
		return e.forward()
	})
}

// hold keeps requests of type R from the broker until release is called.
func hold[R kmsg.Request](l *link) (release func()) {
	gate := make(chan struct{})
	lift := on(l, func(e *exchange, _ R) kmsg.Response {
		select {
		case <-gate:
			return e.forward()
		case <-e.Done():
			return nil
		}
	})
	return func() { lift(); close(gate) }
}

func refusal(req kmsg.Request, code kafka.Code) kmsg.Response {
	commit, ok := req.(*kmsg.OffsetCommitRequest)
	if !ok {
		resp := req.ResponseKind()
		reflect.ValueOf(resp).Elem().FieldByName("ErrorCode").SetInt(int64(code))
		return resp
	}
	resp := kmsg.NewPtrOffsetCommitResponse()
	for _, t := range commit.Topics {
		topic := kmsg.OffsetCommitResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: int16(code)})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

func only[T any](traffic []any) (found []T) {
	for _, item := range traffic {
		if typed, ok := item.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// sent returns the requests of type R so far.
func sent[R kmsg.Request](l *link) []R { return only[R](l.traffic.All()) }

// awaitMore waits for n more requests of type R than were sent before act was called.
func awaitMore[R kmsg.Request](t testing.TB, l *link, n int, act func()) {
	t.Helper()
	want := len(sent[R](l)) + n
	act()
	l.traffic.Wait(t, reflect.TypeFor[R]().String(), func(all []any) bool { return len(only[R](all)) >= want })
}

// awaitBeats waits for n more heartbeats.
func (s *scene) awaitBeats(l *link, n int) {
	s.T.Helper()
	if s.Protocol == troupe.ConsumerProtocol {
		awaitMore[*kmsg.ConsumerGroupHeartbeatRequest](s.T, l, n, func() {})
	} else {
		awaitMore[*kmsg.HeartbeatRequest](s.T, l, n, func() {})
	}
}

func (l *link) serve(client, upstream net.Conn) {
	defer l.open.Add(-1)
	ctx, cut := context.WithCancel(context.Background())
	defer cut()
	context.AfterFunc(ctx, func() { _ = errors.Join(client.Close(), upstream.Close()) })
	queue := make(chan *exchange, 1024)
	go func() {
		defer close(queue)
		defer cut()
		for frame := readFrame(client); frame != nil; frame = readFrame(client) {
			e := &exchange{ctx, parseRequest(frame), frame, upstream}
			l.traffic.Add(e.request)
			queue <- e
		}
	}()
	for e := range queue {
		reply := l.answer(e)
		if reply == nil {
			return
		}
		l.traffic.Add(e.request.ResponseKind())
		if _, err := client.Write(reply); err != nil {
			return
		}
	}
}

func (l *link) answer(e *exchange) []byte {
	l.mu.Lock()
	rules := l.rules
	l.mu.Unlock()
	for _, r := range rules {
		if resp, applies := (*r)(e); applies && resp == nil {
			return nil
		} else if applies {
			resp.SetVersion(e.request.GetVersion())
			frame := make([]byte, e.headerSize())
			copy(frame[4:8], e.frame[8:12]) // the correlation id
			frame = resp.AppendTo(frame)
			binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
			return frame
		}
	}
	return e.relay()
}

// headerSize is where the body begins in the response's frame.
func (e *exchange) headerSize() int {
	if e.request.IsFlexible() && e.request.Key() != kmsg.ApiVersions.Int16() {
		return 9
	}
	return 8
}

func (e *exchange) relay() []byte {
	if _, err := e.upstream.Write(e.frame); err != nil {
		return nil
	}
	return readFrame(e.upstream)
}

// forward returns the broker's own response, or nil if the socket broke.
func (e *exchange) forward() kmsg.Response {
	frame, resp := e.relay(), e.request.ResponseKind()
	if frame == nil || resp.ReadFrom(frame[e.headerSize():]) != nil {
		return nil
	}
	return resp
}

// readFrame returns a frame with its size in front, or nil.
func readFrame(from io.Reader) []byte {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil
	}
	frame = append(frame, make([]byte, binary.BigEndian.Uint32(frame))...)
	if _, err := io.ReadFull(from, frame[4:]); err != nil {
		return nil
	}
	return frame
}

func parseRequest(frame []byte) kmsg.Request {
	r := kbin.Reader{Src: frame[4:]}
	req := kmsg.RequestForKey(r.Int16())
	req.SetVersion(r.Int16())
	r.Int32()
	r.NullableString()
	if req.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if err := req.ReadFrom(r.Src); err != nil {
		panic(err)
	}
	return req
}
