package producer

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/actors"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// Idempotence says whether sends outside transactions use a producer id.
type Idempotence int

const (
	// Idempotent sends fail without one.
	Idempotent Idempotence = iota
	// IdempotentIfGranted sends go on without one once it has been refused.
	IdempotentIfGranted
	// NotIdempotent sends ask for none.
	NotIdempotent
)

// identify asks for a new producer id, unless that is under way.
func (s *sender) identify() {
	if s.identifying {
		return
	}
	s.identifying = true
	var resp *kmsg.InitProducerIDResponse
	s.producer.inBackground(func() error {
		ctx, cancel := context.WithTimeout(s.producer.life, s.producer.cfg.DeliveryTimeout)
		defer cancel()
		return actors.Retry(ctx, func() error {
			var err error
			resp, err = actors.Ask[*kmsg.InitProducerIDResponse](ctx, s.producer.cfg.Cluster.Any(), kmsg.NewPtrInitProducerIDRequest())
			if err != nil {
				s.producer.answer(func(instant) { s.idErr = fmt.Errorf("asking for a producer id: %w", err) })
			}
			return err
		})
	}, func(err error) {
		s.identifying = false
		if err == nil {
			s.id, s.idErr = identity{resp.ProducerID, resp.ProducerEpoch}, nil
		} else if !actors.Retriable(err) {
			s.failUnidentified(s.refusedID(err))
		}
	})
}

// refusedID acts on the refusal of a producer id, or of its use. It returns
// the error for the records that waited, or nil if they can go without.
func (s *sender) refusedID(err error) error {
	if s.idempotence == IdempotentIfGranted {
		s.idempotence = NotIdempotent
		s.producer.cfg.Bus.Emit(telemetry.IdempotenceRefused{Err: err})
	}
	if s.idempotence == NotIdempotent {
		return nil
	}
	fix := "set producer.idempotent to false"
	if errors.Is(err, kafka.ClusterAuthorizationFailed) {
		fix = "grant this principal IdempotentWrite on the cluster, or " + fix
	}
	return fmt.Errorf("idempotent writes are refused: %w; %s", err, fix)
}

func (s *sender) failUnidentified(err error) {
	for _, pt := range s.active {
		for err != nil && pt.id == noIdentity && len(pt.queue) > 0 {
			s.drop(pt, err)
		}
	}
}

// resetSequence has a partition go on under another producer id. None of its batches may be in the log.
func (s *sender) resetSequence(pt *partition, cause error) {
	if pt.id != noIdentity {
		pt.restart()
	}
	s.producer.cfg.Bus.Emit(telemetry.SequenceReset{Topic: pt.Topic, Partition: pt.Partition, Err: cause})
}
