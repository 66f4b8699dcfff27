package client_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/testcluster"
	"github.com/troupe-go/troupe/kafka"
)

func valuesOf(records []troupe.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

func (s *stage) stream(client *troupe.Client, opts troupe.StreamOptions) (values []string) {
	s.T.Helper()
	for r, err := range client.Stream(s.ctx, s.TP(0), opts) {
		is(s.T, err, nil)
		values = append(values, string(r.Value))
	}
	return values
}

// streamError calls each with every record, and returns the error that ended the stream.
func (s *stage) streamError(ctx context.Context, client *troupe.Client, tp troupe.TopicPartition, opts troupe.StreamOptions, each func(troupe.Record)) *troupe.StreamError {
	s.T.Helper()
	var last error
	for r, err := range client.Stream(ctx, tp, opts) {
		is(s.T, last, nil)
		if last = err; err == nil {
			each(r)
		}
	}
	return as[*troupe.StreamError](s.T, last)
}

func TestAFetchedRecordCanBeSentOnAsItIs(t *testing.T) {
	s := anywhere(t, 2)
	client := s.connect()
	sent := troupe.Message{Key: []byte("k"), Value: []byte("v"), Headers: troupe.NewHeaders(troupe.Header{Key: "h", Value: []byte("1")}), Timestamp: time.UnixMilli(time.Now().UnixMilli() - 5000)}
	_, err := client.SendSync(s.ctx, s.to.Partition(0), text("skipped"), sent)
	is(t, err, nil)
	fetched, err := client.Fetch(s.ctx, s.TP(0), 1, troupe.FetchOptions{})
	is(t, err, nil)
	equal(t, "records, next and end", []int64{int64(len(fetched.Records)), fetched.Next, fetched.End}, []int64{1, 2, 2})
	is(t, s.failure(client.Send(s.ctx, s.to.Partition(1), fetched.Records[0].Message())), nil)
	fetched, err = client.Fetch(s.ctx, s.TP(1), 0, troupe.FetchOptions{MaxBytes: 1})
	is(t, err, nil)
	equal(t, "the copy", fetched.Records[0].Message(), sent)

	_, err = client.Fetch(s.ctx, s.TP(0), 99, troupe.FetchOptions{})
	is(t, err, kafka.OffsetOutOfRange, "offset 99")
	_, err = client.Fetch(s.ctx, s.TP(2), 0, troupe.FetchOptions{})
	is(t, err, kafka.UnknownTopicOrPartition, "no partition 2")
}

func TestAFetchMayWaitLongerThanARequestAndHoldsUpNoOther(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		client := s.connect(func(cfg *troupe.Config) { cfg.RequestTimeout = time.Second })
		s.write(client, s.to, "a")
		start, parked := time.Now(), make(chan error)
		go func() {
			_, err := client.Fetch(s.ctx, s.TP(0), 1, troupe.FetchOptions{MaxWait: 20 * time.Second})
			parked <- err
		}()
		synctest.Wait()
		_, err := client.Fetch(s.ctx, s.TP(0), 0, troupe.FetchOptions{})
		is(t, err, nil)
		equal(t, "time of the other fetch", time.Since(start), 0)
		is(t, <-parked, nil)
		equal(t, "time of the long poll", time.Since(start), 20*time.Second)
	})
}

func TestAStreamStartsWhereItIsToldAndStopsAtTheEndPastMarkers(t *testing.T) {
	s := anywhere(t, 1)
	client, writer := s.connect(), s.connect(s.transactional(nil))
	equal(t, "an empty log", s.stream(client, troupe.StreamOptions{ToEnd: true}), nil)
	between := time.Now().Add(-time.Minute)
	_, err := client.SendSync(s.ctx, s.to, troupe.Message{Value: []byte("a"), Timestamp: between.Add(-time.Second)}, text("b"))
	is(t, err, nil)
	is(t, s.begin(writer, "c").Commit(s.ctx), nil)
	is(t, s.begin(writer, "undone").Abort(s.ctx), nil)
	s.begin(writer, "open")
	equal(t, "all", s.stream(client, troupe.StreamOptions{ToEnd: true, Group: s.Group}), []string{"a", "b", "c"})
	equal(t, "committed", s.Offsets()[0], 6)
	equal(t, "from an offset", s.stream(client, troupe.StreamOptions{ToEnd: true, Offset: new(int64(2)), Group: s.Group}), []string{"c"})
	equal(t, "from a time", s.stream(client, troupe.StreamOptions{ToEnd: true, From: troupe.At(between)}), []string{"b", "c"})
	equal(t, "from the end", s.stream(client, troupe.StreamOptions{ToEnd: true, From: troupe.Latest}), nil)
}

func TestAStreamCommitsAsItGoesButNotTheRecordThatItsLoopLeftAt(t *testing.T) {
	virtually(t, func(t *testing.T, s *stage) {
		client := s.connect()
		s.write(client, s.to, "a", "b", "c", "d")
		opts := troupe.StreamOptions{Group: s.Group, ToEnd: true}
		for r, err := range client.Stream(s.ctx, s.TP(0), opts) {
			is(t, err, nil)
			equal(t, "committed on the way", s.Offsets()[0], r.Offset)
			time.Sleep(time.Second)
			if r.Offset == 2 {
				break
			}
		}
		equal(t, "the rest", s.stream(client, opts), []string{"c", "d"})
	})
}

func TestAStreamRidesOutFaultsAndEndsWithTheOffsetToResumeFrom(t *testing.T) {
	s := anywhere(t, 1)
	var l link
	client := s.connect(l.attach)
	faults := []func(){
		func() { l.lose.Store(2) },
		func() { equal(t, "killed", client.Kill("client/streams/1 "+s.TP(0).String()+"/router"), true) },
		func() { client.Kill("client/cluster/connection " + s.Brokers()[0]) },
		func() {
			for _, actor := range []string{"0", "1", "2", "3"} {
				client.Kill("client/streams/1 " + s.TP(0).String() + "/fetcher " + actor)
			}
		},
	}
	if s.Fake != nil {
		faults = append(faults, s.Fake.ShufflePartitionLeaders)
	}
	s.Feed(10)
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	var next int64
	stopAt := int64(10*len(faults) + 5)
	end := s.streamError(ctx, client, s.TP(0), troupe.StreamOptions{}, func(r troupe.Record) {
		equal(t, "value", r.Value, testcluster.Value(0, next))
		if next++; next%10 == 0 {
			faults[next/10-1]()
			s.Feed(10)
		} else if next == stopAt {
			cancel()
		}
	})
	is(t, end, context.Canceled)
	equal(t, "resume", end.Resume, stopAt)
	equal(t, "the rest", len(s.stream(client, troupe.StreamOptions{Offset: &end.Resume, ToEnd: true})), 5)
}

func TestAStreamYieldsTheErrorThatItCannotRideOut(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	s.Feed(3)
	s.DeleteRecords(s.Topic, 0, 2)
	none := func(r troupe.Record) { t.Errorf("got offset %d", r.Offset) }
	end := s.streamError(s.ctx, client, s.TP(0), troupe.StreamOptions{Offset: new(int64(1))}, none)
	is(t, end, kafka.OffsetOutOfRange)
	equal(t, "resume", end.Resume, 1)
	is(t, s.streamError(s.ctx, client, s.TP(1), troupe.StreamOptions{}, none), kafka.UnknownTopicOrPartition, "no partition 1")
	says(t, s.streamError(s.ctx, client, s.TP(0), troupe.StreamOptions{From: "soon"}, none), "soon")

	closing := s.connect()
	end = s.streamError(s.ctx, closing, s.TP(0), troupe.StreamOptions{}, func(troupe.Record) { is(t, closing.Close(s.ctx), nil) })
	is(t, end, troupe.ErrClosed)
	end = s.streamError(s.ctx, client, s.TP(0), troupe.StreamOptions{}, func(troupe.Record) { s.DeleteTopic(s.Topic) })
	is(t, end, kafka.UnknownTopicOrPartition, "does not exist")
	equal(t, "resume", end.Resume, 3)
}
