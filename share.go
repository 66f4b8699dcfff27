package troupe

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/check"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/share"
	"github.com/troupe-go/troupe/internal/wire"
)

// ShareConfig holds the settings that only [ShareProtocol] has.
type ShareConfig struct {
	// AllowDrops lets the consumer start though the group has no backstop topic. The broker then drops a record that
	// runs out of deliveries before any member has set it aside.
	AllowDrops bool `yaml:"allow_drops,omitempty"`
}

// The errors of share groups, for errors.Is.
var (
	// ErrLockLost is the cause of a handler's context that ended because the broker may give its record to another member.
	ErrLockLost = share.ErrLockLost
	// ErrDeliveriesSpent is the failure of a record that was set aside with no call, because it had been delivered so often.
	ErrDeliveriesSpent = partitionworker.ErrDeliveriesSpent
)

func (c *Config) shares() bool {
	return strings.EqualFold(string(c.Membership.Protocol), string(ShareProtocol))
}

// checkShare refuses the settings that cannot apply to a share group. given is the config before its defaults.
func (s *settings) checkShare(p *schema.Problems, given *Config) {
	if !s.shares() {
		p.Check(!s.Share.AllowDrops, "share.allow_drops", "applies only if membership.protocol is share")
		return
	}
	const (
		noOffsets = "a share group acknowledges each record, and commits no offsets"
		noOwner   = "no member owns a partition"
		stalls    = "a record that hold or park keeps stalls its partition for every member; choose dead_letter"
	)
	f, start := &s.Failure, Origin(strings.ToLower(string(s.StartAt)))
	keeps := func(a Action) bool { return a == Hold || a == Park }
	for _, c := range []struct {
		set      bool
		key, why string
	}{
		{len(s.Assign) > 0, "assign", "the broker deals out records; use topics"},
		{start != Earliest && start != Latest, "start_at", "it can start only at earliest or latest; for a time, use `troupe groups reset`"},
		{len(s.StartOffsets) > 0, "start_offsets", "the broker keeps the positions; use `troupe groups reset`"},
		{given.OutOfRange != "" && s.OutOfRange != Earliest, "out_of_range", "the broker always goes on at the earliest record"},
		{s.Ordering != Unordered, "ordering", "its records have no order"},
		{s.ReuseBuffers, "reuse_buffers", "records stay in memory until they are acknowledged"},
		{s.Fetch.MinBytes > 1, "fetch.min_bytes", "it fetches by the number of records that can start"},
		{len(given.Membership.Assignors)+len(given.Membership.CustomAssignors) > 0, "membership.assignors", "the broker assigns"},
		{s.Membership.InstanceID != "", "membership.instance_id", "it has no static members"},
		{given.Membership.SessionTimeout != 0, "membership.session_timeout", "that is the group's share.session.timeout.ms, on the broker"},
		{given.Membership.RebalanceTimeout != 0, "membership.rebalance_timeout", "no member waits for another"},
		{given.Commit.Interval != 0, "commit.interval", noOffsets},
		{s.Commit.Every != 0, "commit.every", noOffsets},
		{s.Commit.Manual, "commit.manual", noOffsets + "; use Defer to finish a record later"},
		{s.Commit.Store != nil, "commit.store", noOffsets},
		{keeps(f.Then), "failure.then", stalls},
		{keeps(f.OnDecode) && f.OnDecode != f.Then, "failure.on_decode", stalls},
		{len(f.RetryDelays) > 0, "failure.retry_delays", noOwner + " of a retry topic; use failure.attempts and failure.backoff"},
		{s.GroupControl, "group_control", noOwner + ", so none can answer for it"},
		{s.exactlyOnce(), "producer.transactional_id", "an acknowledgement cannot be part of a transaction"},
	} {
		p.Check(!c.set, c.key, "does not apply when membership.protocol is share: "+c.why)
	}
	check.PinsAllow(p, s.dial.Pins, "a share group", "membership.protocol", wire.Pins{kmsg.Metadata: 10, kmsg.DescribeConfigs: 1})
}

// CheckReplay returns an error if the group would never receive a record that is now written to this partition of its
// replay topic. That is so for a share group that starts at Latest and has no start offset there yet. Package
// deadletter calls it before a replay.
func (c *Client) CheckReplay(ctx context.Context, group string, tp TopicPartition) error {
	ctx, cancel := c.withDeadline(ctx, 0)
	defer cancel()
	return admin.CheckReplayReaches(ctx, c.cluster, group, tp)
}

// newShares returns nil unless the consumer is a member of a share group.
func newShares(c *Consumer, fetching actors.FetchConfig) *share.Group {
	s := c.settings
	if !s.shares() {
		return nil
	}
	return share.NewGroup(share.Config{
		Group: s.Group, Cluster: c.cluster, Fetch: fetching, Limits: c.flow.Limits, Fail: c.fail,
		Setup: share.Setup{
			StartAt: strings.ToLower(string(s.StartAt)), Isolation: string(s.Isolation), AllowDrops: s.Share.AllowDrops,
			CopyRecords: s.protection.Payload == Raw, MaxBytes: int(s.Producer.MaxRecordBytes), Timeout: s.RequestTimeout,
		},
	})
}
