package sim_test

// Where kfake differs from Kafka in a way that would fail a sound client, it is corrected here.

import (
	"context"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// refuseSASL answers a handshake as a plaintext port of Kafka does. kfake lists mechanisms even with SASL off.
func refuseSASL(c *kfake.Cluster) {
	c.ControlKey(kmsg.SASLHandshake.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.KeepControl()
		resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return resp, nil, true
	})
}

// listAborts lifts the limit on a whole fetch, and leaves that on each partition. Where kfake reaches the former, it
// returns the partition's records without the list of aborted transactions.
func listAborts(c *kfake.Cluster) {
	c.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		req.(*kmsg.FetchRequest).MaxBytes = math.MaxInt32
		return nil, nil, false
	})
}

// admitJoin lets an overdue rebalance end before a join is tried again, and reports whether the socket is still open.
// Kafka times a rebalance from its start, but kfake from the latest join, so retries could prolong one for ever.
func (l *link) admitJoin(open context.Context) bool {
	if at := l.joinedAt.Load(); at != 0 && time.Since(time.Unix(0, at)) > rebalanceTimeout {
		if !l.pause(open, time.Until(time.Unix(0, l.w.lastJoin.Load()).Add(rebalanceTimeout+time.Millisecond))) {
			return false
		}
	}
	now := time.Now().UnixNano()
	l.joinedAt.Store(now)
	l.w.lastJoin.Store(now)
	return true
}
