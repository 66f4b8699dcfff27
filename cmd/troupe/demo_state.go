package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/keyed"
	"github.com/troupe-go/troupe/serde"
)

const demoPaymentsTopic, demoPaymentsGroup = "payments", "totals"

// demoAdder stands for one process that adds up each customer's payments. It shares no memory with another.
type demoAdder struct {
	*troupe.Consumer
	totals *keyed.Actors[int]
	calls  atomic.Int64
}

func (d *demo) startAdder(ctx context.Context) (_ *demoAdder, err error) {
	a := new(demoAdder)
	a.totals = keyed.New("totals", serde.JSON[int](), keyed.Actor[int]{
		Record: keyed.Typed(serde.JSON[int](), func(_ context.Context, k *keyed.Key[int], r serde.Record[int]) error {
			a.calls.Add(1)
			k.State += r.Value
			return nil
		}),
	})
	cfg := d.config(demoPaymentsGroup, demoPaymentsTopic)
	cfg.Membership.InstanceID = "adder" // so that a successor need not wait for the crashed member's session to end
	cfg.Commit.Interval = time.Hour     // the demo commits by itself, so that the crash always loses work
	a.Consumer, err = troupe.Start(ctx, cfg, a.totals.Handler())
	return a, err
}

// showCrash shows that a keyed actor's state outlives its consumer, and that records which repeat count only once.
func (d *demo) showCrash(ctx context.Context) (err error) {
	d.out.Printf("\n5. Member C adds up the payments of %d customers, with a keyed actor.", demoKeys)
	if err := d.client.CreateTopic(ctx, troupe.TopicSpec{Name: demoPaymentsTopic, Partitions: demoPartitions}); err != nil {
		return err
	}
	if err := d.addAndCrash(ctx); err != nil {
		return err
	}
	successor, err := d.startAdder(ctx)
	if err != nil {
		return err
	}
	defer func() {
		successor.Stop()
		err = errors.Join(err, successor.Wait())
	}()
	if err := successor.WaitCaughtUp(ctx); err != nil {
		return err
	}
	calls := successor.calls.Load()
	if calls != demoWave {
		return fmt.Errorf("member D was given %d payments, and %d were not committed", calls, demoWave)
	}
	d.out.Printf("   D starts with an empty store, restores the totals from Kafka, and is given %d payments again", calls)

	var want [demoKeys]int
	for cents := range demoWave {
		want[cents%demoKeys] += 2 * cents // each amount was paid twice, once in each wave
	}
	for customer := range demoKeys {
		total, _, err := successor.totals.Get(ctx, fmt.Append(nil, "customer-", customer))
		if err != nil {
			return err
		}
		if total != want[customer] {
			return fmt.Errorf("customer-%d paid %d, and has a total of %d", customer, want[customer], total)
		}
	}
	d.out.Printf("   Checked: the totals of all %d customers are exact. Each of the %d payments counts once.", demoKeys, 2*demoWave)
	return nil
}

// addAndCrash has a member add two waves of payments, commit only the first, and end as if its process had died.
func (d *demo) addAndCrash(ctx context.Context) error {
	member, err := d.startAdder(ctx)
	if err != nil {
		return err
	}
	defer func() {
		member.Kill("consumer/member") // no drain, no commit, and no word to the group
		<-member.Done()
	}()
	if err := d.sendNumbers(ctx, demoPaymentsTopic, "customer-"); err != nil {
		return err
	}
	if err := member.WaitCaughtUp(ctx); err != nil { // for a keyed actor, this commits
		return err
	}
	committed := member.calls.Load()
	d.out.Printf("   %d payments are added and committed", committed)

	if err := d.sendNumbers(ctx, demoPaymentsTopic, "customer-"); err != nil {
		return err
	}
	if err := waitUntil(ctx, func() bool { return member.calls.Load() >= committed+demoWave }); err != nil {
		return err
	}
	d.out.Printf("   C crashes, with %d payments added and not committed", member.calls.Load()-committed)
	return nil
}
