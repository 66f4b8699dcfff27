//go:build unix

package main

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/troupe-go/troupe"
)

// Both clients run with these. They are short, so that a fault of a few seconds outlasts some of them.
const (
	sessionTimeout     = 6 * time.Second
	heartbeatInterval  = 500 * time.Millisecond
	rebalanceTimeout   = 15 * time.Second
	requestTimeout     = 10 * time.Second
	transactionTimeout = 30 * time.Second
	commitInterval     = 500 * time.Millisecond
)

var clients = map[string]client{"troupe": troupeClient{}, "franz-go": franzClient{}}

// client is what the application asks of a Kafka client.
type client interface {
	// producer is idempotent, and transactional if it is given an id.
	producer(ctx context.Context, a access, topic string, codec troupe.Compression, transactionalID string) (producer, error)
	admin(ctx context.Context, a access) (admin, error)
	// consume is a member of a group until ctx ends.
	consume(ctx context.Context, spec memberSpec, j *journal) error
}

// message is a record to be written.
type message struct {
	partition  int32
	key, value []byte
}

// errAborted marks a transaction that is known to have been aborted, after which its producer can go on.
var errAborted = errors.New("aborted")

type producer interface {
	// send returns at once. wait gives each message's offset, or -1 and an error.
	send(ctx context.Context, burst []message) (wait func() ([]int64, error))
	// transact writes the messages, and then commits or aborts. After an error other than errAborted the outcome is
	// unknown, and the producer is of no more use.
	transact(ctx context.Context, burst []message, commit bool) ([]int64, error)
	close()
}

// admin's offsets are those of partition 0.
type admin interface {
	createTopic(ctx context.Context, topic string, partitions int32) error
	growTopic(ctx context.Context, topic string, total int32) error
	deleteTopic(ctx context.Context, topic string) error
	countPartitions(ctx context.Context, topic string) (int, error)
	commit(ctx context.Context, group, topic string, offset int64) error
	committed(ctx context.Context, group, topic string) (int64, error)
	deleteGroup(ctx context.Context, group string) error
	close()
}

// access is how one client reaches the cluster. It holds no secret, so it can be handed to a member's process.
type access struct {
	// ConfigFile names the user's cluster, and otherwise Brokers does.
	ConfigFile string
	Brokers    []string
	// Proxies has the address to dial in place of each broker's.
	Proxies map[string]string

	log io.Writer
}

// config takes from the user's file only how to connect: its group, topics and transactional id are never used.
func (a access) config() (troupe.Config, error) {
	if a.ConfigFile != "" {
		file, err := troupe.LoadConfig(a.ConfigFile)
		return troupe.Config{Brokers: file.Brokers, TLS: file.TLS, SASL: file.SASL, ClientID: file.ClientID, Rack: file.Rack, APIVersions: file.APIVersions}, err
	}
	cfg := troupe.Config{Brokers: a.Brokers}
	if a.Proxies != nil {
		cfg.Dialer = func(ctx context.Context, _, addr string) (net.Conn, error) { return dialLink(ctx, a.Proxies[addr]) }
	}
	return cfg, nil
}
