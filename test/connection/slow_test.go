package connection_test

import (
	"context"
	"encoding/binary"
	"maps"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/telemetry"
)

// lateSocket holds each fetch back on its way, so that its answer is late.
type lateSocket struct {
	net.Conn
	delay  *atomic.Int64
	open   context.Context
	hangUp context.CancelFunc
}

func (s lateSocket) Write(frame []byte) (int, error) {
	if kmsg.Key(binary.BigEndian.Uint16(frame[4:])) == kmsg.Fetch {
		delay := time.Duration(s.delay.Load())
		frame = slices.Clone(frame)
		go func() {
			select {
			case <-time.After(delay):
				_, _ = s.Conn.Write(frame)
			case <-s.open.Done():
			}
		}()
		return len(frame), nil
	}
	return s.Conn.Write(frame)
}

func (s lateSocket) Close() error {
	s.hangUp()
	return s.Conn.Close()
}

// throttled returns the rig's config, and the delay of its fetches.
func throttled(r *rig.Rig) (troupe.Config, *atomic.Int64) {
	cfg, delay := r.Config(), new(atomic.Int64)
	cfg.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := r.Dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		open, hangUp := context.WithCancel(context.Background())
		return lateSocket{conn, delay, open, hangUp}, nil
	}
	return cfg, delay
}

func TestAFetchMayTakeTheRequestTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig.New(t, testcluster.Virtual(t), 1)
		r.Feed(10)
		cfg, delay := throttled(r)
		delay.Store(int64(20 * time.Second))
		var sink rig.Sink
		m := r.Start(cfg, sink.Handler())
		sink.Exactly(t, 1, 10)
		m.Close()
		rig.Equal(t, "failed connections", rig.Events[telemetry.ConnectionFailed](m), nil)

		client, err := troupe.Connect(t.Context(), cfg)
		rig.Is(t, err, nil)
		defer client.Close(t.Context())
		fetched, err := client.Fetch(t.Context(), r.TP(0), 0, troupe.FetchOptions{})
		rig.Is(t, err, nil)
		rig.Equal(t, "fetched", len(fetched.Records), 10)
		streamed := 0
		for _, err := range client.Stream(t.Context(), r.TP(0), troupe.StreamOptions{ToEnd: true}) {
			rig.Is(t, err, nil)
			streamed++
		}
		rig.Equal(t, "streamed", streamed, 10)
	})
}

func TestAStoppingConsumerClosesItsFetchSessionsButDoesNotWaitLongForThat(t *testing.T) {
	for _, delay := range []time.Duration{0, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			r := rig.New(t, testcluster.Virtual(t), 3)
			for node := range int32(3) {
				rig.Is(t, r.Fake.MoveTopicPartition(r.Topic, node, node), nil)
			}
			r.Feed(10)
			type session struct{ node, id int32 }
			var used, closed rig.Log[session]
			r.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				req := request.(*kmsg.FetchRequest)
				if s := (session{r.Fake.CurrentNode(), req.SessionID}); s.id != 0 && req.SessionEpoch == -1 {
					closed.Add(s)
				} else if s.id != 0 {
					used.Add(s)
				}
				return nil, nil, false
			})
			cfg, late := throttled(r)
			cfg.Fetch.MaxWait = 10 * time.Second
			m := r.Start(cfg, new(rig.Sink).Handler())
			m.CatchUp()
			synctest.Wait()
			late.Store(int64(delay))
			began := time.Now()
			m.Close()
			if took := time.Since(began); took > min(delay, time.Second)+100*time.Millisecond {
				t.Errorf("the stop took %v, where a broker takes %v to close a session", took, delay)
			}
			open := map[session]bool{}
			for _, s := range used.All() {
				open[s] = true
			}
			rig.Equal(t, "sessions", len(open), 3)
			for _, s := range closed.All() {
				delete(open, s)
			}
			if delay == 0 {
				rig.Equal(t, "left open", slices.Collect(maps.Keys(open)), nil)
			}
		})
	}
}
