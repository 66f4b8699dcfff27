package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/parking"
)

// order is what an operator wants done with some parked keys.
type order struct {
	action     parking.Action
	allRecords bool
	wait       time.Duration
}

func (f *parkedFlags) orderCommand(name, short string, action parking.Action) *cobra.Command {
	o := &order{action: action}
	cmd := &cobra.Command{
		Use:   name + " {ID... | --key KEY}",
		Short: short,
		Long: short + `.
It stores an order, which the partition's owner carries out. The order covers only
records that are parked now, and does nothing if they have passed by then.`,
		Args: func(_ *cobra.Command, ids []string) error {
			if (f.key != "") == (len(ids) > 0) {
				return errors.New("give either the ids that 'troupe parked list' shows, or --key")
			}
			if o.wait < 0 {
				return errors.New("--wait must not be negative")
			}
			return nil
		},
		RunE: f.withKeys(func(ctx context.Context, s *session, keys []parkedKey, ids []string) error {
			keys, err := named(keys, ids)
			if err != nil {
				return err
			}
			return o.give(ctx, s, keys)
		}),
	}
	cmd.Flags().DurationVar(&o.wait, "wait", 0, "wait up to this `long` for the order to be carried out")
	if action != parking.Try {
		cmd.Flags().BoolVar(&o.allRecords, "all-records", false, "take all the records that the key has now, and not only its oldest")
	}
	return cmd
}

// named returns the keys with the ids, all of which must be parked. With no ids, --key has chosen already.
func named(keys []parkedKey, ids []string) (chosen []parkedKey, _ error) {
	if len(ids) == 0 && len(keys) == 0 {
		return nil, errors.New("that key is not parked")
	} else if len(ids) == 0 {
		return keys, nil
	}
	byID := map[string][]parkedKey{}
	for _, k := range keys {
		byID[k.id()] = append(byID[k.id()], k)
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if byID[id] == nil {
			return nil, fmt.Errorf("no key is parked at %.300q, so nothing was ordered; an id changes when its key's oldest record leaves, so see 'troupe parked list'", id)
		}
		chosen = append(chosen, byID[id]...)
	}
	return chosen, nil
}

// give stores the order for each key, and only then waits for any.
func (o *order) give(ctx context.Context, s *session, keys []parkedKey) error {
	storedAt := make([]int64, len(keys))
	for i, k := range keys {
		sent, err := s.Send(ctx, troupe.To(k.storedIn.Topic).Partition(k.storedIn.Partition), k.Order(o.action, o.allRecords)).Wait(ctx)
		if err != nil {
			return partial(int64(i), fmt.Errorf("storing the order for %s: %w", k.id(), err))
		}
		storedAt[i] = sent.Offset
		if err := o.report(s, k); err != nil {
			return err
		}
	}
	if o.wait == 0 {
		s.notef("The partition's owner carries an order out. If no instance runs, the next to start does.")
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, o.wait, fmt.Errorf("it was not carried out within %v; is an instance running?", o.wait))
	defer cancel()
	for i, k := range keys {
		if err := o.await(ctx, s, k, storedAt[i]); err != nil {
			return partial(1, fmt.Errorf("the order for %s stays stored, but %w", k.id(), err))
		}
	}
	s.notef("Carried out.")
	return nil
}

func (o *order) report(s *session, k parkedKey) error {
	covered := parking.Pending{Action: o.action, Records: 1}
	if o.allRecords {
		covered.Records = k.Records
	}
	return s.result(struct {
		ID string `json:"id"`
		parking.Pending
	}{k.id(), covered}, "Ordered for %s: %s %s.", k.id(), o.action, counted(covered.Records, "record"))
}

// await returns once the owner has answered the order at an offset with its tombstone.
func (o *order) await(ctx context.Context, s *session, k parkedKey, offset int64) error {
	name := k.Order(o.action, o.allRecords).Key
	for r, err := range s.Stream(ctx, k.storedIn, troupe.StreamOptions{Offset: &offset}) {
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("its answer cannot be read: %w", err)
		}
		if err == nil && r.Value == nil && bytes.Equal(r.Key, name) {
			return nil
		}
	}
	return context.Cause(ctx)
}
