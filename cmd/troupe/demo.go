package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kfake"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	demoTopic, demoGroup = "orders", "billing"
	demoPartitions       = 6
	// The demo sends a wave of orders in each of its first three acts.
	demoWave   = 1000
	demoOrders = 3 * demoWave
	// demoPanicOrder is the order at which a handler panics, once.
	demoPanicOrder = demoWave + demoWave/2
	demoPatience   = time.Minute
	// demoPoll is how often the demo commits, and how often it looks at what it waits for.
	demoPoll = 100 * time.Millisecond
)

func demoCommand() *cobra.Command {
	var dashboard bool
	var port uint16
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch consumers survive a panic, rebalances, a broken key and a crash, on an embedded broker",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return runDemo(cmd.Context(), cmd.OutOrStdout(), dashboard || cmd.Flags().Changed("port"), port)
		},
	}
	cmd.Flags().BoolVar(&dashboard, "dashboard", false, "then keep a consumer busy, and serve its dashboard on loopback")
	cmd.Flags().Uint16Var(&port, "port", 0, "the dashboard's port (default: any free one)")
	return cmd
}

type demo struct {
	out    *log.Logger
	client *troupe.Client
	sent   int
	// billed counts how often each order was handled.
	billed   [demoOrders]atomic.Int32
	panicked atomic.Bool
}

func runDemo(life context.Context, out io.Writer, dashboard bool, port uint16) (err error) {
	ctx, cancel := context.WithTimeout(life, demoPatience)
	defer cancel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		return fmt.Errorf("starting the embedded broker: %w", err)
	}
	defer broker.Close()
	d := &demo{out: log.New(out, "", 0)}
	d.client, err = troupe.Connect(ctx, troupe.Config{Brokers: broker.ListenAddrs()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.client.Close(context.WithoutCancel(ctx))) }()
	if err := d.client.CreateTopic(ctx, troupe.TopicSpec{Name: demoTopic, Partitions: demoPartitions}); err != nil {
		return err
	}
	d.out.Printf("An embedded broker listens on %s. Its topic %q has %d partitions.", broker.ListenAddrs()[0], demoTopic, demoPartitions)
	for _, act := range []func(context.Context) error{d.play, d.audit, d.showBrokenKey, d.showCrash} {
		if err := act(ctx); err != nil {
			return err
		}
	}
	d.out.Print("\nNothing was lost.")
	if !dashboard {
		return nil
	}
	return d.serveDashboard(life, port)
}

func (d *demo) play(ctx context.Context) error {
	d.out.Printf("\n1. Member A joins the group %q.", demoGroup)
	a, err := d.join(ctx, "A")
	if err == nil {
		err = d.wave(ctx)
	}
	if err != nil {
		return err
	}

	d.out.Printf("\n2. Member B joins, and the group rebalances. A handler will panic at order %d.", demoPanicOrder)
	b, err := d.join(ctx, "B")
	if err == nil {
		err = d.wave(ctx)
	}
	if err != nil {
		return err
	}

	d.out.Print("\n3. Member A stops, and B takes over.")
	a.Stop()
	if err := errors.Join(a.Wait(), d.wave(ctx)); err != nil {
		return err
	}
	b.Stop()
	return b.Wait()
}

// config returns the settings of a consumer that logs nothing, and is quick to rebalance and commit.
func (d *demo) config(group, topic string) troupe.Config {
	return troupe.Config{
		Client:     d.client,
		Group:      group,
		Topics:     []string{topic},
		Membership: troupe.MembershipConfig{HeartbeatInterval: 200 * time.Millisecond},
		Commit:     troupe.CommitConfig{Interval: demoPoll},
		Logger:     zap.NewNop(),
	}
}

// join starts a member, and waits until it has partitions.
func (d *demo) join(ctx context.Context, name string) (*troupe.Consumer, error) {
	working, assigned := context.WithCancel(ctx)
	defer assigned()
	cfg := d.config(demoGroup, demoTopic)
	cfg.Subscribers = []func(telemetry.Event){func(event telemetry.Event) {
		switch e := event.(type) {
		case telemetry.Assigned:
			d.out.Printf("   %s is assigned %v", name, e.Partitions)
			assigned()
		case telemetry.Revoked:
			d.out.Printf("   %s drains, commits and gives up %v", name, e.Partitions)
		case telemetry.ActorRestarted:
			d.out.Printf("   %s restarts %s, and only that, after %v", name, e.Path, e.Err)
		}
	}}
	member, err := troupe.Start(ctx, cfg, troupe.Each(d.bill))
	if err != nil {
		return nil, err
	}
	select {
	case <-working.Done():
		return member, context.Cause(ctx)
	case <-member.Done():
		return nil, errors.Join(member.Wait(), context.Cause(ctx))
	}
}

func (d *demo) bill(_ context.Context, r troupe.Record) error {
	order, err := strconv.Atoi(string(r.Value))
	if err != nil {
		return troupe.Terminal(err)
	}
	if order == demoPanicOrder && !d.panicked.Swap(true) {
		panic("the payment library crashed")
	}
	d.billed[order].Add(1)
	return nil
}

// wave sends orders, and waits until the group has committed them all.
func (d *demo) wave(ctx context.Context) error {
	orders := make([]troupe.Message, demoWave)
	for i := range orders {
		orders[i] = troupe.Message{Key: fmt.Appendf(nil, "customer-%d", i%97), Value: strconv.AppendInt(nil, int64(d.sent+i), 10)}
	}
	if _, err := d.client.SendSync(ctx, troupe.To(demoTopic), orders...); err != nil {
		return err
	}
	d.sent += demoWave
	if err := d.waitCommitted(ctx, demoGroup, demoTopic); err != nil {
		return err
	}
	d.out.Printf("   orders %d to %d are sent, billed and committed", d.sent-demoWave, d.sent-1)
	return nil
}

func waitUntil(ctx context.Context, done func() bool) error {
	for !done() && ctx.Err() == nil {
		time.Sleep(demoPoll)
	}
	return context.Cause(ctx)
}

// waitCommitted waits until the group has committed every record of the topic.
func (d *demo) waitCommitted(ctx context.Context, group, topic string) error {
	for {
		time.Sleep(demoPoll)
		if lag, err := d.lag(ctx, group, topic); err != nil || lag == 0 {
			return err
		}
	}
}

func (d *demo) lag(ctx context.Context, group, topic string) (total int64, _ error) {
	partitions, err := d.client.Partitions(ctx, topic)
	if err != nil {
		return 0, err
	}
	lags, err := d.client.Lag(ctx, group, partitions...)
	for _, partition := range lags {
		total += partition.Lag
	}
	return total, err
}

func (d *demo) audit(ctx context.Context) error {
	lag, err := d.lag(ctx, demoGroup, demoTopic)
	if err != nil {
		return err
	}
	var lost, repeated int
	for order := range d.sent {
		switch times := d.billed[order].Load(); {
		case times == 0:
			lost++
		case times > 1:
			repeated++
		}
	}
	d.out.Printf("   Checked: of %d orders, %d were lost and %d billed twice. The group's lag is %d.", d.sent, lost, repeated, lag)
	if lost > 0 {
		return errors.New("orders were lost")
	}
	return nil
}
