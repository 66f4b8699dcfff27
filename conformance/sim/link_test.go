package sim_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// mishap is what a link does to a request.
type mishap string

const (
	none         mishap = ""
	cutRequest   mishap = "cut before the request"
	cutReply     mishap = "cut before the reply"
	stallRequest mishap = "request stalled"
	stallReply   mishap = "reply stalled"
	swallow      mishap = "request swallowed"
)

// weather is a spell of mishaps, for one in so many of the requests with these keys, or with none given, of all.
type weather struct {
	mishaps []mishap
	keys    []kmsg.Key
	oneIn   int
	until   time.Time
}

// link is one process's network. Like a broker, it serves each socket's requests one at a time. A request that it
// still holds when its socket closes is never delivered.
type link struct {
	w          *world
	name       string
	dice       *dice
	weather    atomic.Pointer[weather]
	truncation atomic.Pointer[truncation]
	// dead says that the process has crashed.
	dead atomic.Bool
	// joinedAt is when a join reached the broker that it has not answered, and zero if there is none.
	joinedAt atomic.Int64
}

// dialKey stands for a dial, where weather lists keys.
const dialKey kmsg.Key = -1

// forecast returns what happens to a request, and for how long if it stalls.
func (l *link) forecast(key kmsg.Key) (mishap, time.Duration) {
	w := l.weather.Load()
	if w == nil || !time.Now().Before(w.until) || w.keys != nil && !slices.Contains(w.keys, key) || !l.dice.oneIn(w.oneIn) {
		return none, 0
	}
	m := pick(l.dice, w.mishaps...)
	if m == swallow {
		return m, time.Until(w.until)
	}
	return m, l.dice.upTo(time.Until(w.until))
}

// pause reports whether it lasted, with ctx and the process still alive.
func (l *link) pause(ctx context.Context, d time.Duration) bool {
	return sleep(ctx, d) && !l.dead.Load()
}

// sleep sets no timer for no wait. In a bubble, a timer that is due fires on the goroutine that reads it, and Go 1.26's
// race detector crashes if two goroutines do that at once.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (l *link) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	m, stall := l.forecast(dialKey)
	if m == cutRequest || m == cutReply || !l.pause(ctx, stall) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	broker, err := l.w.Dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, far := net.Pipe()
	go l.serve(far, broker)
	return near, nil
}

func (l *link) serve(client, broker net.Conn) {
	// The broker's side stays open until it has answered, as on Kafka. If kfake cannot write a join's reply, it never
	// starts that member's session, and so keeps a dead member for good.
	defer broker.Close()
	l.w.sockets.Add(1)
	open, cut := context.WithCancel(context.Background())
	defer cut()
	context.AfterFunc(open, func() {
		client.Close()
		l.w.sockets.Add(-1)
	})
	requests := make(chan []byte, 16)
	go func() {
		defer close(requests)
		defer cut()
		for frame := readFrame(client); frame != nil; frame = readFrame(client) {
			select {
			case requests <- frame:
			case <-open.Done():
			}
		}
	}()
	for request := range requests {
		reply := l.exchange(open, broker, request)
		if reply == nil {
			return
		}
		if _, err := client.Write(reply); err != nil {
			return
		}
	}
}

// exchange returns the broker's reply, or nil to cut the socket.
func (l *link) exchange(open context.Context, broker net.Conn, request []byte) []byte {
	key := kmsg.Key(binary.BigEndian.Uint16(request[4:]))
	m, stall := l.forecast(key)
	if m != none {
		l.w.remark(l.name, func() string { return fmt.Sprintf("%s: %s (%v)", key.Name(), m, stall) })
	}
	// Every request takes some time, so all that a member does at one instant precedes what others do in answer.
	there := 100*time.Microsecond + l.dice.upTo(l.w.latency)
	if m == stallRequest || m == swallow {
		there += stall
	}
	if m == cutRequest || !l.pause(open, there) || m == swallow {
		return nil
	}
	if key == kmsg.JoinGroup && !l.admitJoin(open) {
		return nil
	}
	l.w.witnessAcks(l.name, key, request)
	if _, err := broker.Write(request); err != nil {
		return nil
	}
	reply := readFrame(broker)
	if key == kmsg.JoinGroup {
		l.joinedAt.Store(0)
	}
	reply = l.shorten(key, request, reply)
	l.w.witness(l.name, key, request, reply)
	if m == cutReply || m == stallReply && !l.pause(open, stall) {
		return nil
	}
	return reply
}

// readFrame returns a frame with its size in front, or nil.
func readFrame(from io.Reader) []byte {
	var size [4]byte
	if _, err := io.ReadFull(from, size[:]); err != nil {
		return nil
	}
	frame := make([]byte, 4+binary.BigEndian.Uint32(size[:]))
	copy(frame, size[:])
	if _, err := io.ReadFull(from, frame[4:]); err != nil {
		return nil
	}
	return frame
}
