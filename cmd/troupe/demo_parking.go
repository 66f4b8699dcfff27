package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/troupe-go/troupe"
)

const (
	demoEventsTopic, demoEventsGroup = "events", "webhooks"
	// demoKeys is the number of tenants, and of customers that pay.
	demoKeys         = 10
	demoBrokenTenant = 3
)

// sendNumbers sends the numbers below demoWave. The key of each is the prefix and the number modulo demoKeys.
func (d *demo) sendNumbers(ctx context.Context, topic, prefix string) error {
	messages := make([]troupe.Message, demoWave)
	for i := range messages {
		messages[i] = troupe.Message{Key: fmt.Append(nil, prefix, i%demoKeys), Value: fmt.Append(nil, i)}
	}
	_, err := d.client.SendSync(ctx, troupe.To(topic), messages...)
	return err
}

// showBrokenKey shows that a key which keeps failing holds up no other key of its partition, and keeps its own order.
func (d *demo) showBrokenKey(ctx context.Context) (err error) {
	d.out.Printf("\n4. A webhook sender reads the events of %d tenants from one partition. The endpoint of tenant-%d is down.", demoKeys, demoBrokenTenant)
	if err := d.client.CreateTopic(ctx, troupe.TopicSpec{Name: demoEventsTopic, Partitions: 1}); err != nil {
		return err
	}
	if err := d.sendNumbers(ctx, demoEventsTopic, "tenant-"); err != nil {
		return err
	}
	endpoints := &demoEndpoints{broken: true}
	cfg := d.config(demoEventsGroup, demoEventsTopic)
	cfg.Failure = troupe.FailureConfig{Then: troupe.Park, Backoff: troupe.Backoff{Min: demoPoll / 10, Max: demoPoll}}
	sender, err := troupe.Start(ctx, cfg, troupe.Each(endpoints.deliver))
	if err != nil {
		return err
	}
	defer func() {
		sender.Stop()
		err = errors.Join(err, sender.Wait())
	}()

	if err := d.waitCommitted(ctx, demoEventsGroup, demoEventsTopic); err != nil {
		return err
	}
	delivered, err := endpoints.check()
	if err != nil {
		return err
	}
	parked := sender.Parked()
	if len(parked) != 1 || parked[0].Records != demoWave-delivered {
		return fmt.Errorf("%d events were not delivered, and these are parked: %+v", demoWave-delivered, parked)
	}
	d.out.Printf("   Checked: the other tenants have their %d events, and the group's lag is 0. %d events of %s are parked.",
		delivered, parked[0].Records, parked[0].Key)

	d.out.Print("   the endpoint is back, and Troupe delivers the parked events")
	endpoints.mend()
	if err := waitUntil(ctx, func() bool { return len(sender.Parked()) == 0 }); err != nil {
		return err
	}
	delivered, err = endpoints.check()
	if err != nil {
		return err
	}
	d.out.Printf("   Checked: all %d events arrived once, and each tenant's in order.", delivered)
	return nil
}

// demoEndpoints stands for the tenants' servers.
type demoEndpoints struct {
	mu sync.Mutex
	// broken is set while the endpoint of demoBrokenTenant is down.
	broken bool
	// received lists each tenant's events, in the order of their arrival.
	received [demoKeys][]int
}

func (e *demoEndpoints) deliver(_ context.Context, r troupe.Record) error {
	event, err := strconv.Atoi(string(r.Value))
	if err != nil {
		return troupe.Terminal(err)
	}
	tenant := event % demoKeys
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.broken && tenant == demoBrokenTenant {
		return errors.New("503 Service Unavailable")
	}
	e.received[tenant] = append(e.received[tenant], event)
	return nil
}

func (e *demoEndpoints) mend() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.broken = false
}

// check fails unless each endpoint that is up has all of its events, once and in order. It returns how many those are.
func (e *demoEndpoints) check() (delivered int, _ error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for tenant, got := range e.received {
		if e.broken && tenant == demoBrokenTenant {
			continue
		}
		var want []int
		for event := tenant; event < demoWave; event += demoKeys {
			want = append(want, event)
		}
		if !slices.Equal(got, want) {
			return 0, fmt.Errorf("tenant-%d should have its %d events once and in order, and has %v", tenant, len(want), got)
		}
		delivered += len(got)
	}
	return delivered, nil
}
