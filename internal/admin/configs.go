package admin

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
)

// TopicConfig returns a topic's settings.
func TopicConfig(ctx context.Context, c *actors.Cluster, topic string) (map[string]string, error) {
	if _, err := Locate(ctx, c, kafka.TopicPartition{Topic: topic}); err != nil {
		return nil, err
	}
	configs, err := describeConfigs(ctx, c.Any(), kmsg.ConfigResourceTypeTopic, topic)
	if err != nil {
		return nil, fmt.Errorf("reading the settings of topic %q: %w", topic, err)
	}
	return configs, nil
}

// BrokerConfig returns a broker's settings, which only that broker can give.
func BrokerConfig(ctx context.Context, c *actors.Cluster, id int32) (map[string]string, error) {
	if err := actors.Retry(ctx, func() error {
		_, err := c.Refresh(ctx)
		return err
	}); err != nil {
		return nil, fmt.Errorf("reading metadata: %w", err)
	}
	broker, known := c.View().Brokers[id]
	if !known {
		return nil, fmt.Errorf("broker %d is not in the cluster: %w", id, kafka.BrokerNotAvailable)
	}
	configs, err := describeConfigs(ctx, c.At(broker.Addr, nil), kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(id)))
	if err != nil {
		return nil, fmt.Errorf("reading the settings of broker %d: %w", id, err)
	}
	return configs, nil
}

func describeConfigs(ctx context.Context, to actors.Destination, kind kmsg.ConfigResourceType, name string) (map[string]string, error) {
	described, err := describeResource(ctx, to, kind, name)
	configs := map[string]string{}
	for _, config := range described {
		if config.Value != nil {
			configs[config.Name] = *config.Value
		}
	}
	return configs, err
}

func describeResource(ctx context.Context, to actors.Destination, kind kmsg.ConfigResourceType, name string) (configs []kmsg.DescribeConfigsResponseResourceConfig, err error) {
	err = actors.Retry(ctx, func() error {
		req := kmsg.NewPtrDescribeConfigsRequest()
		req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name}}
		resp, err := actors.Ask[*kmsg.DescribeConfigsResponse](ctx, to, req)
		if err != nil || len(resp.Resources) == 0 {
			return cmp.Or(err, actors.ErrUnanswered)
		}
		configs = resp.Resources[0].Configs
		return errorWithMessage(resp.Resources[0].ErrorCode, resp.Resources[0].ErrorMessage)
	})
	return configs, err
}
