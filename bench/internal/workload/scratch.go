package workload

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// WithEmptyTopic runs use on a new topic, deletes that, and returns how many records it held.
func WithEmptyTopic(ctx context.Context, brokers []string, name string, partitions int, use func() error) (records int64, err error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	f := filler{Topic: Topic{Topic: name, Partitions: partitions}, client: client, admin: kadm.NewClient(client)}
	if err := f.recreate(ctx); err != nil {
		return 0, err
	}
	useErr := use()
	ends, listErr := f.admin.ListEndOffsets(ctx, name)
	ends.Each(func(end kadm.ListedOffset) { records += end.Offset })
	_, err = f.admin.DeleteTopic(ctx, name)
	return records, errors.Join(useErr, listErr, ends.Error(), err)
}
