//go:build unix

package main

import (
	"context"
	"fmt"
	"time"
)

const (
	adminName     = "admin"
	adminInterval = 5 * time.Second
)

// administer takes one scratch topic and group after another through their lives, until finish ends. A call may fail
// under a fault, which ends its round, but it may not give a wrong answer.
func (s *simulation) administer(ctx, finish context.Context) error {
	var a admin
	if err := persist(ctx, "connecting the admin client", func() (err error) {
		a, err = clients[s.client].admin(ctx, s.accessOf(adminName))
		return err
	}); err != nil {
		return err
	}
	defer a.close()
	for round := int64(1); ; round++ {
		name := s.own(fmt.Sprint("scratch-", round))
		s.scratch = append(s.scratch, name)
		for _, step := range s.adminRound(ctx, a, name, round) {
			s.adminCalls++
			if err := step(); err != nil {
				s.tally.mishap(adminFailed, adminName, err)
				break
			}
			pause(finish, adminInterval/10) // Kafka spreads a change to its brokers after it has answered
		}
		if !pause(finish, adminInterval) {
			return nil
		}
	}
}

func (s *simulation) adminRound(ctx context.Context, a admin, name string, offset int64) []func() error {
	return []func() error{
		func() error { return a.createTopic(ctx, name, 1) },
		func() error { return a.growTopic(ctx, name, 2) },
		func() error {
			count, err := a.countPartitions(ctx, s.input)
			if err == nil && count != partitions {
				s.tally.violate("admin: the input has %d partitions, not %d", partitions, count)
			}
			return err
		},
		func() error { return a.commit(ctx, name, name, offset) },
		func() error {
			stored, err := a.committed(ctx, name, name)
			if err == nil && stored != offset {
				s.tally.violate("admin: offset %d was committed, and %d read back", offset, stored)
			}
			return err
		},
		func() error { return a.deleteGroup(ctx, name) },
		func() error { return a.deleteTopic(ctx, name) },
	}
}
