package wire_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
)

// richResponse sets every field, tagged ones too, that some version has.
func richResponse(version int16) []byte {
	full := fetched(slices.Concat(batchAt(0, wire.LZ4, numbered(0), inTransaction(9)), batchAt(1, wire.None, numbered(0))), abortedTxn{ProducerID: 9})
	full.HighWatermark, full.LastStableOffset, full.LogStartOffset, full.PreferredReadReplica = 30, 20, 10, 2
	failed := fetched(nil)
	failed.Partition, failed.ErrorCode, failed.CurrentLeader.LeaderID = 4, 6, 1

	resp := kmsg.FetchResponse{Version: version, ThrottleMillis: 250, ErrorCode: 70, SessionID: 77}
	resp.Topics = []kmsg.FetchResponseTopic{
		{Topic: "orders", TopicID: [16]byte{1}, Partitions: []kmsg.FetchResponseTopicPartition{full}},
		{Topic: "prices", TopicID: [16]byte{2}, Partitions: []kmsg.FetchResponseTopicPartition{failed}},
	}
	resp.Topics[0].UnknownTags.Set(99, []byte("from the future"))
	resp.Brokers = []kmsg.FetchResponseBroker{{NodeID: 1, Host: "broker", Port: 9092}}
	return resp.AppendTo(nil)
}

func TestEveryFetchVersionIsReadToItsLastByte(t *testing.T) {
	for version := int16(wire.MinFetchVersion); version <= wire.MaxFetchVersion; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			body := richResponse(version)
			in := bufio.NewReader(iotest.OneByteReader(bytes.NewReader(append(body, "next"...))))
			got, err := wire.ReadFetch(in, len(body), version, wire.FetchOptions{})
			if rest, _ := io.ReadAll(in); err != nil || string(rest) != "next" {
				t.Fatalf("left %q, error %v", rest, err)
			}
			wantOffsets(t, wire.NewDecoder(orders, got.Partitions[0].Chunk, 0, wire.DecodeOptions{ReadCommitted: true}), 2, 1)
			got.Partitions[0].Chunk = wire.Chunk{}

			want := &wire.FetchResponse{Throttle: 250 * time.Millisecond, Partitions: []wire.FetchedPartition{
				{Topic: "orders", Partition: 3, HighWatermark: 30, LastStable: 20, LogStart: -1, PreferredReplica: -1},
				{Topic: "prices", Partition: 4, ErrorCode: 6, LastStable: -1, LogStart: -1, PreferredReplica: -1},
			}}
			if version >= 5 {
				want.Partitions[0].LogStart = 10
			}
			if version >= 7 {
				want.ErrorCode, want.SessionID = 70, 77
			}
			if version >= 11 {
				want.Partitions[0].PreferredReplica = 2
			}
			for i := 0; version >= 13 && i < 2; i++ {
				want.Partitions[i].Topic, want.Partitions[i].TopicID = "", kafka.TopicID{byte(i + 1)}
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("\n got %+v\nwant %+v", got, want)
			}
		})
	}
}

func TestAShortFrameIsMalformedAndABrokenStreamIsNot(t *testing.T) {
	for _, version := range []int16{4, 11, 12, wire.MaxFetchVersion} {
		body := richResponse(version)
		for cut := range len(body) {
			if _, err := readFetch(body[:cut], version, wire.FetchOptions{}); !errors.Is(err, wire.ErrMalformed) {
				t.Fatalf("v%d, a frame of %d bytes: got error %v", version, cut, err)
			}
			_, err := wire.ReadFetch(bufio.NewReader(bytes.NewReader(body[:cut])), len(body), version, wire.FetchOptions{})
			if !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("v%d, a stream of %d bytes: got error %v", version, cut, err)
			}
		}
		if _, err := readFetch(append(body, 0), version, wire.FetchOptions{}); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("v%d, a byte too many: got error %v", version, err)
		}
	}
}

func TestClaimedLengthsAreNotAllocatedUntilBytesArrive(t *testing.T) {
	body := fetchBody(4, fetched(make([]byte, 100)))
	for at := range len(body) - 100 {
		lying := slices.Clone(body)
		binary.BigEndian.PutUint32(lying[at:], 1<<30)
		wantAllocationBelow(t, 3<<20, func() {
			if _, err := wire.ReadFetch(bufio.NewReader(bytes.NewReader(lying)), 1<<31-1, 4, wire.FetchOptions{}); err == nil {
				t.Errorf("a lie at byte %d was believed", at)
			}
		})
	}
}

func TestALargeRecordSetIsAllocatedOnce(t *testing.T) {
	value := bytes.Repeat([]byte("0123456"), 2<<20)
	body := fetchBody(12, fetched(batchAt(0, wire.None, []kmsg.Record{{Value: value}})))
	wantAllocationBelow(t, uint64(len(body))*9/8, func() {
		resp, err := readFetch(body, 12, wire.FetchOptions{})
		if err != nil {
			t.Fatal(err)
		}
		chunk := resp.Partitions[0].Chunk
		got := wantOffsets(t, wire.NewDecoder(orders, chunk, 0, wire.DecodeOptions{}), 1, 0)
		if !bytes.Equal(got[0].Value, value) || chunk.Size() < len(value) {
			t.Errorf("the value differs, or the chunk's size of %d is wrong", chunk.Size())
		}
	})
}

func TestAPooledChunkPinsLittleMoreThanItsBytes(t *testing.T) {
	for n := 256; n < 9<<20; n += n/7 + 1 {
		chunk := chunkOf(t, true, make([]byte, n))
		if chunk.Size() < n || chunk.Size() > n+n/4 {
			t.Errorf("%d bytes pin %d", n, chunk.Size())
		}
		chunk.Release()
	}
}

func TestRefusedRecordsAreDiscardedAndTheRestIsRead(t *testing.T) {
	large, small := make([]byte, 1<<20), batchAt(0, wire.None, numbered(0))
	body := fetchBody(12, fetched(large), fetched(nil), fetched(small))
	var asked []int
	wantAllocationBelow(t, 1<<19, func() {
		resp, err := readFetch(body, 12, wire.FetchOptions{Admit: func(n int) bool {
			asked = append(asked, n)
			return n < len(large)
		}})
		if err != nil {
			t.Fatal(err)
		}
		p := resp.Partitions
		if p[0].Refused != len(large) || p[0].Chunk.Size() != 0 || p[2].Refused != 0 || p[2].Chunk.Scan(0).Next.Offset != 1 {
			t.Errorf("got %+v", p)
		}
	})
	if !slices.Equal(asked, []int{len(large), len(small)}) {
		t.Errorf("Admit was asked about %v", asked)
	}
}
