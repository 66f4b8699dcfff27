package share

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/kafka"
)

// The group's configs, and one of the backstop topic's.
const (
	isolationConfig = "share.isolation.level"
	limitConfig     = "share.delivery.count.limit"
	windowConfig    = "share.partition.max.record.locks"
	renewConfig     = "share.renew.acknowledge.enable"
	backstopConfig  = "errors.deadletterqueue.topic.name"
	copyConfig      = "errors.deadletterqueue.copy.record.enable"
	enableConfig    = "errors.deadletterqueue.group.enable"
)

const (
	// defaultLimit is Kafka's, for a broker that does not tell its own.
	defaultLimit = 5
	// roomyLimit is the least delivery limit under which one hand-back, or one lost connection, makes no record a suspect.
	roomyLimit = 6
	// firstWithRenewal is the version of ShareFetch and ShareAcknowledge that can renew a lock, and acquire an exact count.
	firstWithRenewal = 2
)

// Needs says what a cluster must have to serve Troupe's share groups.
const Needs = "membership.protocol: share needs Kafka 4.2 or later, with the feature share.version enabled; or else set it to classic"

// Setup is what the consumer's config asks of the group's configs on the broker.
type Setup struct {
	// StartAt is earliest or latest, and Isolation read_committed or read_uncommitted.
	StartAt, Isolation string
	// AllowDrops lets the group do without a backstop topic.
	AllowDrops bool
	// CopyRecords has the broker copy a record's key and value to a backstop topic that Troupe sets up.
	CopyRecords bool
	// MaxBytes is the size of record that such a topic takes.
	MaxBytes int
	// Timeout is request_timeout.
	Timeout time.Duration
}

// Prepare checks the cluster and the group's configs, and sets those of a new group. It comes before the first heartbeat,
// and does nothing once it has succeeded.
func (g *Group) Prepare(ctx context.Context) error {
	if g.rules.Load() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, g.cfg.Setup.Timeout)
	defer cancel()
	rules, err := g.cfg.prepare(ctx)
	if err != nil {
		return fmt.Errorf("share group %q: %w", g.cfg.Group, err)
	}
	g.rules.Store(rules)
	return nil
}

func (c *Config) prepare(ctx context.Context) (*rules, error) {
	served, err := actors.Versions(ctx, c.Cluster.Any())
	if err != nil {
		return nil, err
	}
	if !served.APIs[kmsg.ShareFetch].Has(firstWithRenewal) || !served.APIs[kmsg.ShareAcknowledge].Has(firstWithRenewal) {
		return nil, actors.Final(fmt.Errorf("%w: %s", kafka.UnsupportedVersion, Needs))
	}
	// In this order, a member that finds the group begun also finds the configs of the member that began it.
	offsets, err := admin.ShareOffsets(ctx, c.Cluster, c.Group, nil)
	if errors.Is(err, kafka.UnsupportedVersion) {
		return nil, actors.Advise(err, Needs)
	} else if err != nil && !errors.Is(err, kafka.GroupIDNotFound) {
		return nil, err
	}
	configs, err := admin.GroupConfig(ctx, c.Cluster, c.Group)
	if errors.Is(err, kafka.GroupAuthorizationFailed) {
		return nil, actors.Advise(err, "grant this principal DescribeConfigs on the group")
	} else if err != nil {
		return nil, err
	}
	topicConfig := func(ctx context.Context, topic string) (map[string]string, error) {
		return admin.TopicConfig(ctx, c.Cluster, topic)
	}
	plan, err := c.Setup.Plan(ctx, c.Group, configs, len(offsets) == 0, topicConfig)
	if err != nil {
		return nil, err
	}
	if plan.CreateBackstop {
		settings := map[string]string{enableConfig: "true", "max.message.bytes": strconv.Itoa(c.Setup.MaxBytes), "retention.ms": "-1"}
		err := admin.CreateTopic(ctx, c.Cluster, kafka.TopicSpec{Name: plan.Backstop, Partitions: 1, Configs: settings})
		if err != nil && !errors.Is(err, kafka.TopicAlreadyExists) { // another member may have been first
			return nil, plan.backstopFailed(err)
		}
	}
	if len(plan.Changes) > 0 {
		if err := admin.SetGroupConfig(ctx, c.Cluster, c.Group, plan.Changes); err != nil {
			return nil, actors.Advise(err, "grant this principal AlterConfigs on the group, or run: "+plan.command(plan.Changes))
		}
	}
	limit := number(configs[limitConfig].Value, defaultLimit)
	// This is only an improvement, which the broker's bounds or the principal's rights may rule out.
	if own := configs[limitConfig]; len(offsets) == 0 && own.Value != "" && !own.Set && limit < roomyLimit &&
		admin.SetGroupConfig(ctx, c.Cluster, c.Group, map[string]string{limitConfig: strconv.Itoa(roomyLimit)}) == nil {
		limit = roomyLimit
	}
	r := rulesFor(limit, number(configs[windowConfig].Value, usualWindow))
	r.backstop = plan.Backstop
	return r, nil
}

// Backstop returns the topic that the broker writes records to that have run out of deliveries, if there is one.
func (g *Group) Backstop() string {
	if r := g.rules.Load(); r != nil {
		return r.backstop
	}
	return ""
}

// StartsAtLatest reports whether the group passes what a partition holds when it first reads there.
func (g *Group) StartsAtLatest() bool { return g.cfg.Setup.StartAt == "latest" }

// Anchor stores the starts of a group that starts at the latest record. A broker stores one only with the first ack, so
// until then it would pass over all that is written while no member runs. starts has, for each partition, the timestamp
// to look up. It comes before the first heartbeat, since only a group with no members can be moved.
func (g *Group) Anchor(ctx context.Context, starts map[kafka.TopicPartition]int64) error {
	if !g.StartsAtLatest() || len(starts) == 0 || g.anchored.Load() {
		return nil
	}
	c := &g.cfg
	ctx, cancel := context.WithTimeout(ctx, c.Setup.Timeout)
	defer cancel()
	offsets, err := c.Cluster.Offsets(ctx, starts, c.Fetch.ReadCommitted)
	if err != nil {
		return err
	}
	stored, err := admin.ShareOffsets(ctx, c.Cluster, c.Group, nil)
	if err != nil && !errors.Is(err, kafka.GroupIDNotFound) {
		return err
	}
	maps.DeleteFunc(offsets, func(tp kafka.TopicPartition, _ int64) bool { o, ok := stored[tp]; return ok && o.Start >= 0 })
	if len(offsets) > 0 {
		// With a group of another protocol under this name, the first heartbeat says so.
		if err := admin.SetShareOffsets(ctx, c.Cluster, c.Group, offsets); err != nil && !errors.Is(err, kafka.NonEmptyGroup) && !errors.Is(err, kafka.GroupIDNotFound) {
			return err
		}
	}
	g.anchored.Store(true)
	return nil
}

func number(text string, fallback int) int {
	if n, err := strconv.Atoi(text); err == nil && n > 1 {
		return n
	}
	return fallback
}
