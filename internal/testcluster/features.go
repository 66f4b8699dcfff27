package testcluster

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// versions asks a broker what it serves.
func (c *Cluster) versions() (resp *kmsg.ApiVersionsResponse) {
	c.t.Helper()
	c.retry("ask for the API versions", func(ctx context.Context, client *kgo.Client) (err error) {
		req := kmsg.NewPtrApiVersionsRequest()
		req.ClientSoftwareName, req.ClientSoftwareVersion = "testcluster", "1"
		resp, err = req.RequestWith(ctx, client)
		return err
	})
	return resp
}

// Serves reports whether the brokers list an API.
func (c *Cluster) Serves(key kmsg.Key) bool {
	c.t.Helper()
	for _, api := range c.versions().ApiKeys {
		if api.ApiKey == key.Int16() {
			return true
		}
	}
	return false
}

// FeatureLevel returns the cluster's level of a feature such as transaction.version, or 0 if it has none.
func (c *Cluster) FeatureLevel(name string) int16 {
	c.t.Helper()
	for _, feature := range c.versions().FinalizedFeatures {
		if feature.Name == name {
			return feature.MaxVersionLevel
		}
	}
	return 0
}

// HasConsumerProtocol reports whether groups can use KIP-848. Kafka 3.7 to 3.9 list its API while it is switched off,
// so this sends a heartbeat that names no group, and sees how that is refused.
func (c *Cluster) HasConsumerProtocol() (has bool) {
	c.t.Helper()
	if c.Fake != nil {
		return true
	}
	if c.Serves(kmsg.ConsumerGroupHeartbeat) {
		c.retry("try the consumer protocol", func(ctx context.Context, client *kgo.Client) error {
			resp, err := kmsg.NewPtrConsumerGroupHeartbeatRequest().RequestWith(ctx, client.SeedBrokers()[0])
			has = err == nil && resp.ErrorCode != kerr.UnsupportedVersion.Code
			return err
		})
	}
	return has
}
