package serde_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/registry"
	"github.com/troupe-go/troupe/telemetry"
)

const tombstone = "(tombstone)"

// holding returns a rig whose one partition has the values. The test runs in parallel.
func holding(t *testing.T, values ...string) *rig.Rig {
	t.Parallel()
	r := rig.New(t, testcluster.New(t), 1)
	feed(r, values...)
	return r
}

func feed(r *rig.Rig, values ...string) {
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: r.Topic}
		if value != tombstone {
			records[i].Value = []byte(value)
		}
	}
	r.Produce(records...)
}

// seen notes each value as offset=value.
type seen[T any] struct{ rig.Log[string] }

func (s *seen[T]) one(_ context.Context, r serde.Record[T]) error {
	if r.Tombstone() {
		s.Add(fmt.Sprintf("%d=%s", r.Offset, tombstone))
	} else {
		s.Add(fmt.Sprintf("%d=%v", r.Offset, r.Value))
	}
	return nil
}

func (s *seen[T]) many(ctx context.Context, records []serde.Record[T]) error {
	if len(records) == 0 {
		s.Add("an empty batch")
	}
	for _, r := range records {
		_ = s.one(ctx, r)
	}
	return nil
}

func onDecode(r *rig.Rig, action troupe.Action) troupe.Config {
	cfg := r.Config()
	cfg.Failure.Attempts, cfg.Failure.OnDecode = 1, action
	return cfg
}

func skipped(m *rig.Member) (offsets []int64) {
	for _, e := range rig.Events[telemetry.RecordSkipped](m) {
		offsets = append(offsets, e.Offset)
	}
	return offsets
}

func TestAnUndecodableValueAloneGoesToOnDecode(t *testing.T) {
	numbers := serde.JSON[int]()
	for name, handler := range map[string]func(*seen[int]) troupe.Handler{
		"each":    func(s *seen[int]) troupe.Handler { return serde.Each(numbers, s.one) },
		"batches": func(s *seen[int]) troupe.Handler { return serde.Batches(numbers, s.many) },
	} {
		t.Run(name+"/skip", func(t *testing.T) {
			r, s := holding(t, "x", "1", tombstone, "x", "", "5", "x"), new(seen[int])
			m := r.Start(onDecode(r, troupe.Skip), handler(s))
			m.CatchUp()
			m.Close()
			rig.Equal(t, "handled", s.All(), []string{"1=1", "2=" + tombstone, "5=5"})
			rig.Equal(t, "skipped", skipped(m), []int64{0, 3, 4, 6})
		})
		t.Run(name+"/stop", func(t *testing.T) {
			r, s := holding(t, "0", "1", "x", "3"), new(seen[int])
			stopped, _ := errors.AsType[*troupe.RecordError](r.Start(onDecode(r, troupe.Stop), handler(s)).Result())
			rig.Equal(t, "stopped at", stopped.Offset, 2)
			rig.Equal(t, "handled", s.All(), []string{"0=0", "1=1"})
			rig.Equal(t, "committed", r.Offsets()[0], 2)
		})
	}
}

func TestValuesBeforeAnUndecodableOneAreNotDoneUntilTheHandlerSaysSo(t *testing.T) {
	errBoom := errors.New("boom")
	for name, fail := range map[string]func(context.Context) error{
		"returned": func(context.Context) error { return errBoom },
		"deferred": func(ctx context.Context) error {
			go troupe.Defer(ctx).Done(errBoom)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := holding(t, "0", "1", "x")
			cfg := onDecode(r, troupe.Skip)
			cfg.Failure.Then = troupe.Stop
			m := r.Start(cfg, serde.Batches(serde.JSON[int](), func(ctx context.Context, _ []serde.Record[int]) error { return fail(ctx) }))
			rig.Is(t, m.Result(), errBoom)
			rig.Equal(t, "committed", r.Offsets()[0], 0)
		})
	}
}

func TestOneRecordCanHoldManyValues(t *testing.T) {
	lines := serde.Lines(serde.JSON[int]())
	for name, handler := range map[string]func(*seen[int]) troupe.Handler{
		"each":    func(s *seen[int]) troupe.Handler { return serde.EachOf(lines, s.one) },
		"batches": func(s *seen[int]) troupe.Handler { return serde.BatchesOf(lines, s.many) },
	} {
		t.Run(name, func(t *testing.T) {
			r, s := holding(t, "", "3\nx", "\ufeff1\r\n\r\n2\r\n", tombstone, "4"), new(seen[int])
			m := r.Start(onDecode(r, troupe.Skip), handler(s))
			m.CatchUp()
			m.Close()
			rig.Equal(t, "handled", s.All(), []string{"2=1", "2=2", "3=" + tombstone, "4=4"})
			rig.Equal(t, "skipped", skipped(m), []int64{1})
			rig.Equal(t, "committed", r.Offsets()[0], 5)
		})
	}
}

func TestADecoderSeesTheRecordAndMayAskForARetry(t *testing.T) {
	r, s := holding(t, "a"), new(seen[string])
	labelled := serde.DecoderFunc[string](func(ctx context.Context, r troupe.Record) (string, error) {
		switch troupe.Retries(ctx) {
		case 0:
			return "", fmt.Errorf("the key service is %w", serde.ErrUnavailable)
		case 1:
			return "", troupe.RetryAfter(time.Millisecond, errors.New("busy"))
		}
		return r.Topic + ":" + string(r.Value), nil
	})
	r.Start(onDecode(r, troupe.Skip), serde.Each(labelled, s.one)).CatchUp()
	rig.Equal(t, "handled", s.All(), []string{"0=" + r.Topic + ":a"})
}

func TestARegistryOutageNeverMakesARecordPoison(t *testing.T) {
	for name, fault := range map[string]http.HandlerFunc{
		"503":           status(http.StatusServiceUnavailable, ""),
		"429":           status(http.StatusTooManyRequests, ""),
		"401":           status(http.StatusUnauthorized, `{"error_code":40101,"message":"Unauthorized"}`),
		"a proxy's 404": status(http.StatusNotFound, "<html>no route</html>"),
		"a login page":  status(http.StatusOK, "<html>sign in</html>"),
		"other JSON":    status(http.StatusOK, "{}"),
		"a reset":       func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"silence":       func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			r, f, s := holding(t), newRegistry(t), new(seen[int64])
			known, other := f.add("t", registry.Avro, `"long"`), f.add("t", registry.Avro, `"int"`)
			feed(r, known+"\x02", other+"\x04", known+"\x06", "\x00\x00\x00\x00\x63\x02")
			codec := longs(connect(t, registry.Config{URLs: []string{f.url}, Timeout: time.Second, Wait: 20 * time.Millisecond}), always)
			rig.Eventually(t, "the first schema is cached", func() bool {
				return failure(serde.Decode(t.Context(), codec, troupe.Record{Topic: r.Topic, Value: []byte(known + "\x02")})) == nil
			})
			f.fail(fault)

			// A silent registry takes longer than this to fail all three requests.
			cfg := onDecode(r, troupe.Skip)
			cfg.Failure.Then, cfg.HandlerTimeout = troupe.Skip, 2*time.Second
			m := r.Start(cfg, serde.Batches(codec, s.many))
			failed := rig.Await[telemetry.HandlerFailed](m, 5)
			rig.Is(t, failed.Err, serde.ErrUnavailable)
			rig.Equal(t, "attempts spent", failed.Attempts, 0)
			rig.Equal(t, "handled meanwhile", s.All(), []string{"0=1"})

			f.fault.Store(nil)
			m.CatchUp()
			m.Close()
			rig.Equal(t, "handled", s.All(), []string{"0=1", "1=2", "2=3"})
			rig.Equal(t, "skipped, for an id that does not exist", skipped(m), []int64{3})
		})
	}
}
