package application_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

var good, bad = troupe.Message{Value: []byte("good")}, troupe.Message{Value: []byte("bad")}

func connect(t *testing.T, r *rig.Rig, p troupe.ProducerConfig) *troupe.Client {
	t.Helper()
	cfg := r.Config()
	cfg.Producer = p
	client, err := troupe.Connect(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close(context.Background()) })
	return client
}

// failsAlone sends a bad record between two good ones, and returns its error.
func failsAlone(t *testing.T, r *rig.Rig, client *troupe.Client) error {
	t.Helper()
	ctx, to := t.Context(), troupe.To(r.Topic)
	before, failed, after := client.Send(ctx, to, good), client.Send(ctx, to, bad), client.Send(ctx, to, good)
	if _, err := troupe.WaitAll(ctx, before, after); err != nil {
		t.Errorf("a good record failed: %v", err)
	}
	_, err := failed.Wait(ctx)
	return err
}

func (f fault) partitioner(_ string, m troupe.Message, _ int32) int32 {
	if string(m.Value) == "bad" {
		_ = f.commit()
	}
	return 0
}

func TestAPanicInAPartitionerFailsOneRecord(t *testing.T) {
	withEach(t, panics, func(t *testing.T, r *rig.Rig, f fault) {
		client := connect(t, r, troupe.ProducerConfig{Partitioner: f.partitioner})
		f.reports(t, failsAlone(t, r, client)) // on Troupe's goroutine, once the topic has been found
		f.reports(t, failsAlone(t, r, client)) // on the sender's
	})
	withEach(t, goexit, func(t *testing.T, r *rig.Rig, f fault) {
		// Only the first send is sure to come before the topic is found.
		client := connect(t, r, troupe.ProducerConfig{Partitioner: f.partitioner})
		_, err := client.Send(t.Context(), troupe.To(r.Topic), bad).Wait(t.Context())
		f.reports(t, err)
		_, err = client.Send(t.Context(), troupe.To(r.Topic), good).Wait(t.Context())
		rig.Equal(t, "the next send's error", err, nil)
	})
}

func TestAPartitionerThatHangsDoesNotHoldUpAClose(t *testing.T) {
	virtual(t, func(t *testing.T, r *rig.Rig) {
		called, block := make(chan struct{}), hang(t)
		client := connect(t, r, troupe.ProducerConfig{Partitioner: func(string, troupe.Message, int32) int32 {
			close(called)
			block()
			return 0
		}})
		sent := client.Send(t.Context(), troupe.To(r.Topic), good)
		<-called
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		closeErr := client.Close(ctx)
		if _, err := sent.Wait(t.Context()); !errors.Is(closeErr, context.DeadlineExceeded) || !errors.Is(err, troupe.ErrClosed) {
			t.Errorf("the close ended with %v, and the send with %v", closeErr, err)
		}
	})
}

func TestAFaultInSendMiddlewareFailsOneRecord(t *testing.T) {
	zero := fault{"the zero Future", func() error { return nil }, "zero Future"}
	withEach(t, slices.Concat(badErrors, panics, []fault{zero}), func(t *testing.T, r *rig.Rig, f fault) {
		client := connect(t, r, troupe.ProducerConfig{Middleware: []troupe.SendMiddleware{func(next troupe.SendFunc) troupe.SendFunc {
			return func(ctx context.Context, to troupe.Target, m troupe.Message) troupe.Future {
				if string(m.Value) != "bad" {
					return next(ctx, to, m)
				}
				if err := f.commit(); err != nil {
					return troupe.Resolved(troupe.Metadata{}, err)
				}
				return troupe.Future{}
			}
		}}})
		f.reports(t, failsAlone(t, r, client))
	})
}

func TestAFaultInAFuturesStepOrCallbackGoesNoFurther(t *testing.T) {
	withEach(t, slices.Concat(badErrors, panics, goexit), func(t *testing.T, r *rig.Rig, f fault) {
		sent, later := connect(t, r, troupe.ProducerConfig{}).Send(t.Context(), troupe.To(r.Topic), good), make(chan error)
		sent.OnDone(func(troupe.Metadata, error) { _ = f.commit() })
		sent.OnDone(func(_ troupe.Metadata, err error) { later <- err })
		rig.Equal(t, "the later callback's error", <-later, nil)

		_, err := sent.Then(func(meta troupe.Metadata) troupe.Future { return troupe.Resolved(meta, f.commit()) }).Wait(t.Context())
		f.reports(t, err)
	})
}
