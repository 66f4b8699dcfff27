package actors

import (
	"context"

	"github.com/troupe-go/troupe/kafka"
)

type clusterKey struct{}

// WithCluster returns a context for middleware, from which [LeaderOf] can tell where a partition is.
func WithCluster(ctx context.Context, c *Cluster) context.Context {
	return context.WithValue(ctx, clusterKey{}, c)
}

// LeaderOf returns the address of a partition's leader in the context's cluster, or "" if that is not known.
func LeaderOf(ctx context.Context, tp kafka.TopicPartition) string {
	c, ok := ctx.Value(clusterKey{}).(*Cluster)
	if !ok {
		return ""
	}
	leader, _, _ := c.View().Leader(tp)
	return leader.Addr
}
