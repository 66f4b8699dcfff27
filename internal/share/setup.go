package share

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/envelope"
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
	changes, err := c.changes(configs, len(offsets) == 0)
	if err != nil {
		return nil, actors.Final(err)
	}
	if err := c.ensureBackstop(ctx, configs, changes); err != nil {
		return nil, err
	}
	if len(changes) > 0 {
		if err := admin.SetGroupConfig(ctx, c.Cluster, c.Group, changes); err != nil {
			return nil, actors.Advise(err, "grant this principal AlterConfigs on the group, or run: "+c.command(changes))
		}
	}
	limit := number(configs[limitConfig].Value, defaultLimit)
	// This is only an improvement, which the broker's bounds or the principal's rights may rule out.
	if own := configs[limitConfig]; len(offsets) == 0 && own.Value != "" && !own.Set && limit < roomyLimit &&
		admin.SetGroupConfig(ctx, c.Cluster, c.Group, map[string]string{limitConfig: strconv.Itoa(roomyLimit)}) == nil {
		limit = roomyLimit
	}
	r := rulesFor(limit, number(configs[windowConfig].Value, usualWindow))
	r.backstop = cmp.Or(changes[backstopConfig], configs[backstopConfig].Value)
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

// changes returns the configs to set. Those of a group that has begun, and those that somebody has chosen, stay as they are.
func (c *Config) changes(configs map[string]admin.GroupSetting, isNew bool) (map[string]string, error) {
	if configs[renewConfig].Value == "false" {
		return nil, fmt.Errorf("it forbids the renewal of locks, which handlers rely on; run: %s", c.command(map[string]string{renewConfig: "true"}))
	}
	changes := map[string]string{}
	for _, s := range []struct{ setting, want, config, fallback string }{
		{"start_at", c.Setup.StartAt, admin.ShareStartConfig, "latest"},
		{"isolation", c.Setup.Isolation, isolationConfig, "read_uncommitted"},
	} {
		switch is := cmp.Or(configs[s.config].Value, s.fallback); {
		case strings.EqualFold(is, s.want):
		case isNew && !configs[s.config].Set:
			changes[s.config] = s.want
		default:
			return nil, fmt.Errorf("%s is %s, but the group's %s is %.100q, and that applies to all members; change %s, or run: %s",
				s.setting, s.want, s.config, is, s.setting, c.command(map[string]string{s.config: s.want}))
		}
	}
	return changes, nil
}

// ensureBackstop makes sure that the broker has a topic for the records that run out of deliveries. It adds to changes
// the configs that name a new one.
func (c *Config) ensureBackstop(ctx context.Context, configs map[string]admin.GroupSetting, changes map[string]string) error {
	const orElse = "set share: {allow_drops: true}"
	named, supported := configs[backstopConfig]
	switch {
	case c.Setup.AllowDrops:
		return nil
	case !supported:
		return actors.Final(errors.New("this cluster drops a record that has run out of deliveries, since it has no dead-letter topics " +
			"for share groups (KIP-1191); upgrade it, or " + orElse))
	}
	topic := cmp.Or(named.Value, envelope.BackstopTopic(c.Group))
	commands := fmt.Sprintf("kafka-topics.sh --bootstrap-server BROKER --create --topic %s --config %s=true", topic, enableConfig)
	if named.Value == "" {
		changes[backstopConfig], changes[copyConfig] = topic, strconv.FormatBool(c.Setup.CopyRecords)
		commands += " && " + c.command(changes)
	}
	settings, err := admin.TopicConfig(ctx, c.Cluster, topic)
	if errors.Is(err, kafka.UnknownTopicOrPartition) {
		settings = map[string]string{enableConfig: "true", "max.message.bytes": strconv.Itoa(c.Setup.MaxBytes), "retention.ms": "-1"}
		err = admin.CreateTopic(ctx, c.Cluster, kafka.TopicSpec{Name: topic, Partitions: 1, Configs: settings})
	}
	switch {
	case errors.Is(err, kafka.TopicAlreadyExists), errors.Is(err, kafka.TopicAuthorizationFailed) && named.Value != "":
		// Another member was first, or an operator has set up a topic that this principal need not see.
	case err != nil:
		return actors.Advise(fmt.Errorf("setting up the topic for records that run out of deliveries: %w", err), "run: "+commands+"; or "+orElse)
	case settings[enableConfig] != "true":
		return actors.Final(fmt.Errorf("the broker would drop records in place of writing them to %q; set that topic's %s to true, or %s", topic, enableConfig, orElse))
	}
	return nil
}

// command returns what an operator runs to set the group's configs.
func (c *Config) command(configs map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		pairs = append(pairs, name+"="+configs[name])
	}
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server BROKER --alter --entity-type groups --entity-name '%s' --add-config %s",
		strings.ReplaceAll(c.Group, "'", `'\''`), strings.Join(pairs, ","))
}
