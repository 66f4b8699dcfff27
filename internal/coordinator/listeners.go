package coordinator

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/supervisor"
	"github.com/troupe-go/troupe/telemetry"
)

// notify calls a listener, which may be nil, after all earlier ones. The channel
// closes when it has returned, or has been given up on after the drain timeout.
func (m *Member) notify(name string, listener Listener, partitions []kafka.TopicPartition) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	earlier := m.listenersDone
	if listener == nil {
		return earlier
	}
	done := make(chan struct{})
	m.listenersDone = done
	partitions = slices.Clone(partitions)
	failed := func(err error) { m.cfg.Workers.Bus.Emit(telemetry.ListenerFailed{Listener: name, Err: err}) }
	go supervisor.Guard(func() {
		defer close(done)
		<-earlier
		if err := m.callListener(listener, partitions); err != nil {
			failed(err)
		}
	}, failed)
	return done
}

func (m *Member) callListener(listener Listener, partitions []kafka.TopicPartition) error {
	ctx, cancel := context.WithTimeout(m.cfg.Workers.Base, m.cfg.DrainTimeout)
	defer cancel()
	outcome := supervisor.Contain(func() error {
		listener(ctx, partitions)
		return nil
	})
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return errors.New("it was still running after drain_timeout")
	}
}
