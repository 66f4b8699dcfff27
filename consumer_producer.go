package troupe

import (
	"context"
	"sync"
	"time"

	"github.com/troupe-go/troupe/supervisor"
)

// abortGrace is how long a consumer that has failed tries to abort its open
// transaction, which would otherwise hold readers up until it times out.
const abortGrace = 2 * time.Second

// borrowsProducer reports whether the consumer sends through its client. A transactional id is never shared.
func (s *settings) borrowsProducer() bool {
	return s.Client != nil && !s.exactlyOnce() && !s.Client.settings.exactlyOnce()
}

// chooseProducer sets the consumer's producer, and returns what adds its actor to the tree. Most consumers never need one.
func (c *Consumer) chooseProducer(root func() *supervisor.Supervisor) (start func()) {
	s := c.settings
	if s.borrowsProducer() {
		c.producer = s.Client.producer
		return func() {}
	}
	c.producer = s.newProducer(c.cluster, c.bus)
	return sync.OnceFunc(func() { root().Add(c.producer.Child(s.Restart.Connection)) })
}

func (c *Consumer) abortTransaction() {
	if c.settings.exactlyOnce() {
		ctx, cancel := context.WithTimeout(context.Background(), abortGrace)
		defer cancel()
		_ = c.producer.Drain(ctx) // failing that, the broker aborts it
	}
}

func (c *Consumer) finishProducer() {
	if !c.settings.borrowsProducer() {
		c.producer.Finish(ErrClosed)
	}
}
