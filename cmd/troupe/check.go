package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/check"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/kafka"
)

func checkCommand(g *globals) *cobra.Command {
	var offline bool
	var written []string
	var actor string
	cmd := &cobra.Command{
		Use:   "check [TOPIC...]",
		Short: "Validate a config, try each step of connecting, and say what to change",
		Long: `Validate the config. Then try, on each broker that it names and each that the
cluster advertises: the name lookup, the socket, TLS, the API versions and SASL.
Then try to read each TOPIC (by default the config's) and the group's offsets.
Last, ask Kafka for each right that the config's features need.
With an application's file, it does the last two for each consumer.
It joins no group and writes nothing.`,
		Example:           "  troupe check --config troupe.yaml\n  troupe check --brokers localhost:9092 orders",
		ValidArgsFunction: g.completing(topicNames),
		RunE: func(cmd *cobra.Command, topics []string) error {
			c := &checker{output: g.output(), written: written, actor: actor}
			if err := c.config(g); err != nil || offline {
				return cmp.Or(err, c.writeErr)
			}
			c.cluster(cmd.Context(), topics)
			if err := cmp.Or(context.Cause(cmd.Context()), c.writeErr); err != nil || c.failed == 0 {
				return err
			}
			return fmt.Errorf("%s failed", counted(c.failed, "step"))
		},
	}
	cmd.Flags().BoolVar(&offline, "offline", false, "only validate the config")
	cmd.Flags().StringSliceVar(&written, "write", nil, "the `topics` that the application sends to")
	cmd.Flags().StringVar(&actor, "actor", "", "the `name` of the keyed actor that the application runs")
	return cmd
}

// finding is the result of one step.
type finding struct {
	Step    string `json:"step"`
	Subject string `json:"subject"`
	OK      bool   `json:"ok"`
	Detail  string `json:"detail"`
	Fix     string `json:"fix,omitempty"`
	// Unproven marks a step that is no fault, and that did not show its subject to work either.
	Unproven bool `json:"unproven,omitempty"`
}

func passed(step, subject, detail string) finding {
	return finding{Step: step, Subject: subject, OK: true, Detail: detail}
}

func unproven(step, subject, detail string) finding {
	return finding{Step: step, Subject: subject, OK: true, Unproven: true, Detail: detail}
}

// failed prefers the fix that the error itself carries.
func failed(step, subject string, err error, fix string) finding {
	if setup, ok := errors.AsType[*troupe.SetupError](err); ok {
		return finding{Step: step, Subject: subject, Detail: setup.Problem, Fix: setup.Fix}
	}
	return finding{Step: step, Subject: subject, Detail: err.Error(), Fix: fix}
}

type checker struct {
	output
	app troupe.Config
	// consumers are those of an application that are to be checked.
	consumers []namedConfig
	written   []string
	actor     string
	failed    int
	writeErr  error
}

type namedConfig struct {
	name string
	troupe.Config
}

func (c *checker) report(findings ...finding) {
	for _, f := range findings {
		verdict := "ok"
		if !f.OK {
			verdict = "FAIL"
			c.failed++
		} else if f.Unproven {
			verdict = "?"
		}
		c.writeErr = cmp.Or(c.writeErr, c.result(f, "%-4s  %-8s  %s: %s", verdict, f.Step, f.Subject, f.Detail))
		if f.Fix != "" && !c.json {
			c.writeErr = cmp.Or(c.writeErr, c.result(nil, "      %-8s  %s", "fix", f.Fix))
		}
	}
}

func (c *checker) config(g *globals) error {
	app, err := g.loadApp()
	c.app = app.Config
	var names []string
	if err == nil {
		if names, err = g.chosenConsumers(app, ""); err != nil {
			return err
		}
	}
	if len(names) > 1 && c.actor != "" {
		return usagef("choose the consumer that runs the actor with --consumer")
	}
	for _, name := range names {
		c.consumers = append(c.consumers, namedConfig{name, app.Consumer(name)})
	}
	switch {
	case len(names) > 0:
		err = app.Validate()
	case err == nil:
		// A config may be a producer's, or leave its group and topics to the code.
		whole := c.app
		if len(whole.Topics)+len(whole.TopicPattern)+len(whole.Assign) == 0 {
			whole.Topics = append(slices.Collect(maps.Keys(whole.StartOffsets)), "any")
		}
		if len(c.app.Topics)+len(c.app.TopicPattern) == 0 {
			whole.Group = cmp.Or(whole.Group, "any")
		}
		err = whole.Validate()
	case g.configFile == "":
		return err
	}
	subject := cmp.Or(g.configFile, "the flags")
	if err == nil {
		c.report(passed("config", subject, "valid"))
		c.app.Brokers = check.Brokers(new(schema.Problems), c.app.Brokers, c.app.TLS != nil, c.app.SASL != nil) // without their schemes
		if !g.verbose {
			c.app.Logger = zap.NewNop()
		}
		return nil
	}
	for problem := range strings.Lines(strings.TrimPrefix(err.Error(), subject+": ")) {
		c.report(finding{Step: "config", Subject: subject, Detail: strings.TrimSpace(problem)})
	}
	return usagef("the config is not valid")
}

func (c *checker) cluster(ctx context.Context, topics []string) {
	s := &session{output: c.output, app: c.app}
	s.app.Brokers = c.brokers(ctx, c.app.Brokers, false)
	if len(s.app.Brokers) == 0 {
		return
	}
	var view troupe.ClusterMetadata
	var err error
	s.Client, err = troupe.Connect(ctx, connection(s.app))
	if err == nil {
		defer s.close()
		view, err = s.Metadata(ctx)
	}
	if err != nil {
		c.report(failed("cluster", "metadata", err, "look at the broker's log"))
		return
	}
	c.report(passed("cluster", cmp.Or(view.ClusterID, "with no id"), counted(len(view.Brokers), "broker")))
	var advertised []string
	for _, id := range slices.Sorted(maps.Keys(view.Brokers)) {
		if addr := view.Brokers[id].Addr; !slices.Contains(c.app.Brokers, addr) {
			advertised = append(advertised, addr)
		}
	}
	if reached := c.brokers(ctx, advertised, true); len(reached) == 0 && len(advertised) == len(view.Brokers) {
		return // every later step would only time out
	}
	if len(c.consumers) == 0 {
		c.reading(ctx, s, topics)
	}
	for _, consumer := range c.consumers {
		c.report(passed("consumer", consumer.name, "the steps that follow are for its settings"))
		s.app = consumer.Config
		c.reading(ctx, s, topics)
	}
}

// reading checks one consumer's topics, group and rights.
func (c *checker) reading(ctx context.Context, s *session, topics []string) {
	if len(topics) == 0 {
		var err error
		topics, err = s.configuredTopics(ctx)
		if err != nil || len(topics) == 0 && s.app.TopicPattern != "" {
			c.report(failed("topic", s.app.TopicPattern, cmp.Or(err, errors.New("no topic that this user may see matches")), "check topic_pattern, and the user's ACLs"))
		}
	}
	for _, topic := range topics {
		c.report(checkTopic(ctx, s, topic))
	}
	if s.app.Group != "" {
		c.report(checkGroup(ctx, s))
	}
	if c.actor != "" {
		c.keyedActor(ctx, s, topics)
	}
	c.rights(ctx, s, topics)
}

const missingTopicFix = "correct its name, or create it with 'troupe topics create'"

func checkTopic(ctx context.Context, s *session, topic string) finding {
	partitions, err := s.partitionsOf(ctx, []string{topic}, s.app.Assign[topic])
	var ends offsets
	if err == nil {
		ends, err = s.Offsets(ctx, troupe.Latest, partitions...)
	}
	// Offsets need only the right to describe the topic. A fetch at the end needs the right to read it.
	if err == nil {
		_, err = s.Fetch(ctx, partitions[0], ends[partitions[0]], troupe.FetchOptions{MaxWait: troupe.Zero, MaxBytes: 1})
	}
	switch {
	case err == nil:
		return passed("topic", topic, "readable, with "+counted(len(partitions), "partition"))
	case errors.Is(err, kafka.TopicAuthorizationFailed):
		return failed("topic", topic, err, "grant this user Read on the topic")
	case errors.Is(err, kafka.UnknownTopicOrPartition):
		return failed("topic", topic, err, missingTopicFix)
	}
	return failed("topic", topic, err, "see its partitions and their leaders with 'troupe topics show'")
}

func checkGroup(ctx context.Context, s *session) finding {
	group := s.app.Group
	committed, err := s.CommittedOffsets(ctx, group)
	if errors.Is(err, kafka.GroupAuthorizationFailed) {
		return failed("group", group, err, "grant this user Read on the group")
	} else if err != nil {
		return failed("group", group, err, "check that __consumer_offsets has leaders: 'troupe topics show __consumer_offsets'")
	}
	if strings.EqualFold(string(s.app.Membership.Protocol), string(troupe.ConsumerProtocol)) {
		versions, err := s.APIVersions(ctx)
		if _, served := versions["ConsumerGroupHeartbeat"]; !served {
			return failed("group", group, cmp.Or(err, errors.New("the broker lacks the consumer protocol")), "set membership.protocol to classic")
		}
	}
	if s.shares() {
		versions, err := s.APIVersions(ctx)
		if err != nil || !versions["ShareFetch"].Has(2) {
			return failed("group", group, cmp.Or(err, errors.New("the broker lacks share groups with renewal, which came with Kafka 4.2")), "set membership.protocol to classic")
		}
		if described, err := s.DescribeGroup(ctx, group); err == nil && described.Protocol != string(troupe.ShareProtocol) {
			return failed("group", group, errors.New("a group of another protocol has this name"), "give the share group a name of its own")
		}
	}
	return passed("group", group, "its coordinator answers, with "+counted(len(committed), "committed offset"))
}

func (s *session) shares() bool {
	return strings.EqualFold(string(s.app.Membership.Protocol), string(troupe.ShareProtocol))
}
