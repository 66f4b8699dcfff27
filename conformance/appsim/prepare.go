//go:build unix

package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/conformance/history"
	"github.com/troupe-go/troupe/internal/localkafka"
)

const (
	witnessName   = "witness"
	producersName = "producers"
	historySuffix = ".history"
)

// prepare sets up the cluster, the topics, the files and the proxies, and plans the faults.
func (s *simulation) prepare(ctx context.Context) (err error) {
	s.input, s.output, s.writers = s.own("input"), s.own("output"), newWriters(s.records)
	if s.logs[witnessName], err = s.create(witnessName + ".log"); err != nil {
		return err
	}
	if err := s.reachCluster(ctx); err != nil {
		return err
	}
	if s.witness, err = newWitness(s.accessOf(witnessName)); err != nil {
		return err
	}
	s.undo = append(s.undo, func() error { s.witness.Close(); return nil })
	kinds, err := s.formGroups(ctx)
	if err != nil {
		return err
	}
	s.schedule = plan(s.options, kinds)
	if s.produced, err = s.newJournal(producersName); err != nil {
		return err
	}
	for _, name := range senderNames() {
		if s.logs[name], err = s.create(name + ".log"); err != nil {
			return err
		}
	}
	if err := s.layLinks(append(senderNames(), seatNames(kinds)...)); err != nil {
		return err
	}
	return s.createTopics(ctx)
}

func (s *simulation) reachCluster(ctx context.Context) (err error) {
	if s.config != "" {
		// Troupe goes first, since it says what is wrong with an address, a certificate or a password.
		a, err := troupeClient{}.admin(ctx, s.accessOf(witnessName))
		if err == nil {
			a.close()
		}
		return err
	}
	s.say("starting %d brokers", nodes)
	properties := "group.consumer.session.timeout.ms=" + strconv.FormatInt(s.consumerSession.Milliseconds(), 10) + "\n" +
		"group.consumer.heartbeat.interval.ms=" + strconv.FormatInt(heartbeatInterval.Milliseconds(), 10) + "\n"
	if s.cluster, err = localkafka.Start(s.dir, nodes, properties); err == nil {
		s.undo = append(s.undo, s.cluster.Stop)
	}
	return err
}

// formGroups leaves out the consumer protocol's group where the cluster does not serve it.
func (s *simulation) formGroups(ctx context.Context) (kinds []groupKind, err error) {
	modern, err := s.witness.serves(ctx, kmsg.ConsumerGroupHeartbeat)
	if err != nil {
		return nil, err
	}
	for _, kind := range groupKinds {
		g := &group{groupKind: kind, id: s.own(kind.name), session: sessionTimeout}
		if kind.protocol == troupe.ConsumerProtocol {
			if g.session = s.consumerSession; !modern {
				s.say("the cluster lacks the consumer protocol, so that group is left out")
				continue
			}
		}
		if g.journal, err = s.newJournal(kind.name); err != nil {
			return nil, err
		}
		s.groups, kinds = append(s.groups, g), append(kinds, kind)
	}
	return kinds, nil
}

func (s *simulation) newJournal(name string) (*journal, error) {
	file, err := s.create(name + historySuffix)
	return &journal{out: history.NewWriter(file), fail: s.abort}, err
}

// layLinks gives each client a proxy of its own to each broker, so that a fault can strike one alone.
func (s *simulation) layLinks(clients []string) error {
	if s.cluster == nil {
		return nil
	}
	for _, client := range clients {
		for _, broker := range s.cluster.Brokers {
			l, err := newLink(broker)
			if err != nil {
				return err
			}
			s.links[client] = append(s.links[client], l)
			s.undo = append(s.undo, func() error { l.close(); return nil })
		}
	}
	return nil
}

func (s *simulation) createTopics(ctx context.Context) error {
	if s.cluster == nil {
		s.say("using topics and groups whose names begin with %s", s.prefix)
		s.undo = append(s.undo, func() error {
			groups := append([]string{}, s.scratch...)
			for _, g := range s.groups {
				groups = append(groups, g.id)
			}
			return s.witness.remove(ctx, append([]string{s.input, s.output}, s.scratch...), groups)
		})
	}
	// Whatever the cluster's defaults, every record must be there to be read back.
	configs := map[string]*string{"cleanup.policy": new("delete"), "retention.bytes": new("-1"), "retention.ms": new("172800000")}
	for _, topic := range []string{s.input, s.output} {
		if _, err := s.witness.CreateTopic(ctx, partitions, -1, configs, topic); err != nil {
			return fmt.Errorf("creating topic %s: %w", topic, err)
		}
	}
	// Kafka makes its internal topics when they are first needed, which takes a while.
	return persist(ctx, "waiting for the coordinators", func() error {
		if err := s.witness.FindGroupCoordinators(ctx, s.groups[0].id).Error(); err != nil {
			return err
		}
		return s.witness.FindTxnCoordinators(ctx, s.own(witnessName)).Error()
	})
}
