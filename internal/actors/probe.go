package actors

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
)

// probeInterval is how often a broker is asked for a sign of life, and how long it has to give one.
const probeInterval = 5 * time.Second

// probe finds outages that no request of the application's would show, or not before request_timeout, until ctx ends.
// It has sockets of its own, since a request that times out closes its socket.
func (c *Cluster) probe(ctx context.Context) {
	lane, tick := NewLane(ctx), time.NewTicker(probeInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		for _, b := range c.probed() {
			if !b.probing.Swap(true) {
				req := kmsg.NewPtrMetadataRequest()
				req.Topics = []kmsg.MetadataRequestTopic{} // not nil, which would mean all
				c.Send(b.addr, lane, &wire.Call{Ctx: ctx, Request: req, Timeout: probeInterval, Done: func(reply wire.Reply) {
					b.unanswered.Store(reply.Err != nil && ctx.Err() == nil)
					b.probing.Store(false)
				}})
			}
		}
		if len(c.BrokersDown()) > 0 || !c.Reachable() { // they may have left the cluster, or none has been tried yet
			asking, cancel := context.WithTimeout(ctx, probeInterval)
			_, _ = c.Refresh(asking) // the connections report a failure
			cancel()
		}
	}
}

// probed lists the brokers that have been in use, but for those that have failed and left the cluster.
func (c *Cluster) probed() (brokers []*broker) {
	listed := c.View().addrs()
	c.mu.Lock()
	defer c.mu.Unlock()
	for addr, b := range c.brokers {
		if slices.Contains(listed, addr) || b.reached.Load() && !b.failing.Load() {
			brokers = append(brokers, b)
		}
	}
	return brokers
}

// BrokersDown lists, in order, the addresses of the cluster's brokers whose latest dial or probe has failed.
func (c *Cluster) BrokersDown() []string {
	down := c.View().addrs()
	slices.Sort(down)
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(down, func(addr string) bool {
		b := c.brokers[addr]
		return b == nil || !b.dialFailed.Load() && !b.unanswered.Load()
	})
}
