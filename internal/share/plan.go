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

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/admin"
	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/kafka"
)

const orAllowDrops = "set share: {allow_drops: true}"

// Plan is what a member must set up on the cluster before it joins.
type Plan struct {
	// Changes holds the group's configs to set.
	Changes map[string]string
	// Backstop is the broker's topic for the records that run out of deliveries, or empty. CreateBackstop says that it is missing.
	Backstop       string
	CreateBackstop bool

	group string
}

type topicConfigFunc = func(ctx context.Context, topic string) (map[string]string, error)

// Plan compares the setup with a group's configs, and changes nothing. Its error is a mismatch that an operator must settle.
func (s Setup) Plan(ctx context.Context, group string, configs map[string]kafka.GroupSetting, isNew bool, topicConfig topicConfigFunc) (*Plan, error) {
	p := &Plan{group: group, Changes: map[string]string{}, Backstop: configs[backstopConfig].Value}
	if err := p.addConfigs(s, configs, isNew); err != nil {
		return nil, actors.Final(err)
	}
	if s.AllowDrops {
		return p, nil
	}
	if _, supported := configs[backstopConfig]; !supported {
		return nil, actors.Final(errors.New("this cluster drops a record that has run out of deliveries, since it has no dead-letter topics " +
			"for share groups (KIP-1191); upgrade it, or " + orAllowDrops))
	}
	return p, p.addBackstop(ctx, s, topicConfig)
}

// addConfigs leaves as they are the configs of a group that has begun, and those that somebody has chosen.
func (p *Plan) addConfigs(setup Setup, configs map[string]kafka.GroupSetting, isNew bool) error {
	if configs[renewConfig].Value == "false" {
		return fmt.Errorf("it forbids the renewal of locks, which handlers rely on; run: %s", p.command(map[string]string{renewConfig: "true"}))
	}
	for _, s := range []struct{ setting, want, config, fallback string }{
		{"start_at", setup.StartAt, admin.ShareStartConfig, "latest"},
		{"isolation", setup.Isolation, isolationConfig, "read_uncommitted"},
	} {
		switch is := cmp.Or(configs[s.config].Value, s.fallback); {
		case strings.EqualFold(is, s.want):
		case isNew && !configs[s.config].Set:
			p.Changes[s.config] = s.want
		default:
			return fmt.Errorf("%s is %s, but the group's %s is %.100q, and that applies to all members; change %s, or run: %s",
				s.setting, s.want, s.config, is, s.setting, p.command(map[string]string{s.config: s.want}))
		}
	}
	return nil
}

// addBackstop names a backstop topic unless the group has one, and checks the topic.
func (p *Plan) addBackstop(ctx context.Context, s Setup, topicConfig topicConfigFunc) error {
	named := p.Backstop != ""
	if !named {
		p.Backstop = envelope.BackstopTopic(p.group)
		p.Changes[backstopConfig], p.Changes[copyConfig] = p.Backstop, strconv.FormatBool(s.CopyRecords)
	}
	switch settings, err := topicConfig(ctx, p.Backstop); {
	case errors.Is(err, kafka.UnknownTopicOrPartition):
		p.CreateBackstop = true
	case errors.Is(err, kafka.TopicAuthorizationFailed) && named:
		// An operator has set up a topic that this principal need not see.
	case err != nil:
		return p.backstopFailed(err)
	case settings[enableConfig] != "true":
		return actors.Final(fmt.Errorf("the broker would drop records in place of writing them to %q; set that topic's %s to true, or %s", p.Backstop, enableConfig, orAllowDrops))
	}
	return nil
}

func (p *Plan) backstopFailed(err error) error {
	commands := fmt.Sprintf("kafka-topics.sh --bootstrap-server BROKER --create --topic %s --config %s=true", p.Backstop, enableConfig)
	if p.Changes[backstopConfig] != "" {
		commands += " && " + p.command(p.Changes)
	}
	return actors.Advise(fmt.Errorf("setting up the topic for records that run out of deliveries: %w", err), "run: "+commands+"; or "+orAllowDrops)
}

// command returns what an operator runs to set the group's configs.
func (p *Plan) command(configs map[string]string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		pairs = append(pairs, name+"="+configs[name])
	}
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server BROKER --alter --entity-type groups --entity-name '%s' --add-config %s",
		strings.ReplaceAll(p.group, "'", `'\''`), strings.Join(pairs, ","))
}
