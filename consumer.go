package troupe

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/internal/committer"
	"github.com/troupe-go/troupe/internal/control"
	"github.com/troupe-go/troupe/internal/coordinator"
	"github.com/troupe-go/troupe/internal/events"
	"github.com/troupe-go/troupe/internal/goroutines"
	"github.com/troupe-go/troupe/internal/output"
	"github.com/troupe-go/troupe/internal/partitionworker"
	"github.com/troupe-go/troupe/internal/producer"
	"github.com/troupe-go/troupe/internal/share"
	"github.com/troupe-go/troupe/internal/state"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// Run consumes until ctx ends, then drains, commits, leaves the group and returns
// nil. Its error is a bad config, a terminal failure, an unfinished drain or a
// failed last commit. A broker that is down is no error: Run waits for it.
//
// Handlers' contexts have the values of ctx, but not its cancellation, so a
// SIGTERM aborts no call.
func Run(ctx context.Context, cfg Config, handler Handler) error {
	c, err := Start(ctx, cfg, handler)
	if err != nil {
		return err
	}
	return c.Wait()
}

// Consumer is a running consumer. Its methods are safe to call from any
// goroutine and, but for Wait and WaitCaughtUp, from inside its own handlers.
type Consumer struct {
	name     string
	settings *settings
	bus      *events.Bus
	cluster  *actors.Cluster
	aside    aside
	budget   *actors.Budget
	// outputRoom bounds the output of handlers.
	outputRoom *output.Room
	producer   *producer.Producer
	ledger     *committer.Ledger
	flow       *partitionworker.Flow
	member     *coordinator.Member
	tables     *state.Tables  // nil unless the handler is a keyed actor
	control    *control.Agent // nil without group_control
	tree       *supervisor.Tree
	// runners has the goroutines that partitions work on.
	runners goroutines.Pool
	// inApp is nil unless the consumer is an App's.
	inApp *appConsumer
	// shares is nil unless the group is a share group.
	shares *share.Group
	// started is closed once tree is set, and done once err is.
	started, done chan struct{}
	err           error
}

type consumerKey struct{}

// ConsumerOf returns the consumer whose handler or listener was given ctx, or nil.
func ConsumerOf(ctx context.Context) *Consumer {
	c, _ := ctx.Value(consumerKey{}).(*Consumer)
	return c
}

// Start is Run in the background. It checks the config, and returns before any broker has been reached.
func Start(ctx context.Context, cfg Config, handler Handler) (*Consumer, error) {
	return start(ctx, cfg, handler, nil)
}

func start(ctx context.Context, cfg Config, handler Handler, inApp *appConsumer) (*Consumer, error) {
	c := &Consumer{inApp: inApp, started: make(chan struct{}), done: make(chan struct{})}
	b := &binding{base: context.WithValue(context.WithoutCancel(ctx), consumerKey{}, c)}
	s, sub := b.prepare(cfg, handler)
	c.settings, c.name = s, cmp.Or(s.Group, s.ClientID)
	if inApp != nil {
		c.name, s.ownProducer = inApp.name, inApp.ownProducer
	}
	handlers := handler.bindTo(b)
	if err := errors.Join(b.Problems...); err != nil {
		return nil, err
	}

	c.bus = s.newBus(s.Logger.With(zap.String("group", s.Group)))
	sockets, closeSockets := context.WithCancel(context.Background())
	root, leave := c.assemble(sockets, b.base, sub, handlers), func() {}
	err := c.tables.Bind()
	if err == nil && s.Client != nil {
		if leave, err = s.Client.attach(c); err != nil {
			_ = c.tables.Stop() // none is open
		}
	}
	if err != nil {
		closeSockets()
		c.bus.Close()
		return nil, err
	}
	unregister := s.Monitor.addConsumer(c)
	if inApp != nil {
		inApp.handOver(c)
	}
	for _, setting := range b.ignoredSettings() {
		c.bus.Emit(telemetry.SettingIgnored{Setting: setting, Reason: "it applies to Each and Batches handlers, and this consumer has none"})
	}
	c.tree = s.startTree(root, c.bus)
	close(c.started)
	go func() {
		defer leave()
		defer close(c.done)
		defer unregister()
		defer c.bus.Close()
		defer closeSockets()
		defer c.runners.Close()
		defer context.AfterFunc(ctx, c.Stop)()
		c.err = c.watch()
	}()
	return c, nil
}

// watch waits for the member to stop or for the tree to fail, and then ends the other.
func (c *Consumer) watch() error {
	select {
	case <-c.member.Stopped():
		c.abortTransaction()
		c.control.Leave()
		c.tree.Stop()
	case <-c.tree.Done():
	}
	<-c.tree.Done()
	c.member.Finish()
	c.aside.producer.Finish(ErrStopped)
	if t := c.ledger.Config().Transactions; t != nil && !t.Exact {
		t.Producer.Finish(ErrStopped)
	}
	if !c.settings.borrowsProducer() {
		c.producer.Finish(ErrClosed)
	}
	if c.settings.Client == nil {
		c.cluster.Close()
	}
	err := cmp.Or(c.tree.Err(), c.member.Err(), c.tables.Stop())
	if err != nil {
		c.bus.Emit(telemetry.ConsumerFailed{Err: err})
	} else {
		c.bus.Emit(telemetry.ConsumerStopped{})
	}
	return err
}

// Stop begins a clean stop, as the end of Start's context does. It does not wait; Wait does.
func (c *Consumer) Stop() { c.member.Stop(nil) }

// fail begins a stop that ends with err.
func (c *Consumer) fail(err error) { c.member.Stop(err) }

// Done is closed once the consumer has stopped.
func (c *Consumer) Done() <-chan struct{} { return c.done }

// Wait blocks until the consumer has stopped, and returns what Run would.
func (c *Consumer) Wait() error {
	<-c.done
	return c.err
}
