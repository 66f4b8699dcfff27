package wire_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/telemetry"
)

const (
	// A child may grow by headroom, which leaves space for the race detector, and each input is twice that.
	headroom  = 512 << 20
	oversized = 2 * headroom

	brokerVariable, refusalVariable = "TROUPE_CAPPED_BROKER", "TROUPE_CAPPED_REFUSAL"
)

// A flood is the body of a response: its start, and then that many zeros.
type flood struct {
	api   kmsg.Key
	start []byte
	zeros int
}

func bomb(codec wire.Codec) flood {
	const piece = 1 << 20
	body := bytes.Repeat(peerCompress(codec, make([]byte, piece)), oversized/piece)
	if codec == wire.Snappy {
		frame := xerialFrame(make([]byte, piece))
		body = slices.Concat(frame[:16], bytes.Repeat(frame[16:], oversized/piece))
	}
	log := batchAt(0, wire.None, numbered(0), holding(body), func(b *kmsg.RecordBatch) { b.Attributes = int16(codec) })
	return flood{api: kmsg.Fetch, start: fetchBody(4, kmsg.FetchResponseTopicPartition{HighWatermark: 1, LastStableOffset: 1, RecordBatches: log})}
}

// endingIn returns an empty fetch response whose last field, a length or a count, is n.
func endingIn(n uint32, partitions ...kmsg.FetchResponseTopicPartition) []byte {
	body := fetchBody(4, partitions...)
	return binary.BigEndian.AppendUint32(body[:len(body)-4], n)
}

func TestOversizedInputIsRefusedUnderAMemoryCap(t *testing.T) {
	const partitionBytes, tooLarge = 30, "larger than max_batch_bytes"
	aborts := fetchBody(4, kmsg.FetchResponseTopicPartition{})
	aborts = binary.BigEndian.AppendUint32(aborts[:len(aborts)-8], oversized/16) // their count comes before the records' length
	for name, c := range map[string]struct {
		flood
		refusal string
	}{
		"first frame": {flood{api: kmsg.ApiVersions, zeros: oversized}, "above the limit of 1048576"},
		"frame":       {flood{api: kmsg.Metadata, zeros: oversized}, "above the limit of 104857600"},
		"partitions":  {flood{kmsg.Fetch, endingIn(oversized / partitionBytes), oversized}, "above the limit of 100,000"},
		"aborts":      {flood{kmsg.Fetch, aborts, oversized}, "above the limit of 8 MiB"},
		"batch":       {flood{kmsg.Fetch, endingIn(oversized, kmsg.FetchResponseTopicPartition{}), oversized}, tooLarge},
		"gzip bomb":   {bomb(wire.Gzip), tooLarge},
		"snappy bomb": {bomb(wire.Snappy), tooLarge},
		"lz4 bomb":    {bomb(wire.LZ4), tooLarge},
		"zstd bomb":   {bomb(wire.Zstd), tooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			if out, err := runCapped(t, serve(t, c.flood), c.refusal); err != nil {
				t.Fatalf("%v\n%.2000s", err, out)
			}
		})
	}
	t.Run("the cap is real", func(t *testing.T) {
		if out, err := runCapped(t, "", ""); err == nil || !strings.Contains(out, "out of memory") && !strings.Contains(out, "allocate") {
			t.Fatalf("a child took %d bytes: %v\n%.2000s", oversized, err, out)
		}
	})
}

func runCapped(t *testing.T, broker, refusal string) (string, error) {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCappedChild$")
	child.Env = append(os.Environ(), brokerVariable+"="+broker, refusalVariable+"="+refusal, "GOMAXPROCS=2")
	out, err := child.CombinedOutput()
	return string(out), err
}

func TestCappedChild(t *testing.T) {
	broker, isChild := os.LookupEnv(brokerVariable)
	if !isChild {
		t.Skip("runs only as another test's child")
	}
	// RLIMIT_DATA counts writable mappings. RLIMIT_AS would also count what Go merely reserves.
	statm, err := os.ReadFile("/proc/self/statm")
	rig.Is(t, err, nil)
	var pages uint64
	_, err = fmt.Sscan(strings.Fields(string(statm))[5], &pages)
	rig.Is(t, err, nil)
	limit := pages*uint64(os.Getpagesize()) + headroom
	rig.Is(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}), nil)
	if broker == "" {
		hoard := make([][]byte, oversized>>20)
		for i := range hoard {
			hoard[i] = make([]byte, 1<<20)
		}
		runtime.KeepAlive(hoard)
		return
	}

	var sink rig.Sink
	m := (&rig.Rig{T: t}).Start(troupe.Config{
		Brokers: []string{broker}, MaxBatchBytes: 16 * troupe.MiB, Logger: zap.NewNop(),
		Assign: map[string]troupe.Partitions{orders.Topic: {0}}, StartOffsets: map[string]map[int32]int64{orders.Topic: {0: 0}},
	}, sink.Handler())
	refusal := os.Getenv(refusalVariable)
	m.Events.Wait(t, "an error that says "+refusal, func(events []telemetry.Event) bool {
		return slices.ContainsFunc(events, func(e telemetry.Event) bool {
			held, _ := e.(telemetry.PartitionHeld) // which prints as its partition alone
			return strings.Contains(fmt.Sprint(e, held.Err), refusal)
		})
	})
	rig.Equal(t, "records delivered", len(sink.All()), 0)
}

// serve runs a broker of Kafka 0.11's versions with one partition, which answers one API with a flood.
func serve(t *testing.T, f flood) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Is(t, err, nil)
	t.Cleanup(func() { _ = listener.Close() })
	served := &kmsg.ApiVersionsResponse{Version: 3}
	for key, r := range wire.Implemented() {
		served.ApiKeys = append(served.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MaxVersion: r.Min})
	}
	answers := map[kmsg.Key]flood{
		kmsg.ApiVersions: {start: served.AppendTo(nil)},
		kmsg.Metadata: {start: (&kmsg.MetadataResponse{
			Version: 4,
			Brokers: []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: int32(listener.Addr().(*net.TCPAddr).Port)}},
			Topics:  []kmsg.MetadataResponseTopic{{Topic: &orders.Topic, Partitions: make([]kmsg.MetadataResponseTopicPartition, 1)}},
		}).AppendTo(nil)},
	}
	answers[f.api] = f
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answer(conn, answers)
		}
	}()
	return listener.Addr().String()
}

func answer(conn net.Conn, answers map[kmsg.Key]flood) {
	defer func() { _ = conn.Close() }()
	var head struct {
		Size         uint32
		Key, Version int16
		Correlation  uint32
	}
	zeros := make([]byte, 1<<20)
	for binary.Read(conn, binary.BigEndian, &head) == nil {
		_, _ = io.CopyN(io.Discard, conn, int64(head.Size)-8)
		f := answers[kmsg.Key(head.Key)]
		frame := framed(head.Correlation, f.start)
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4+f.zeros))
		_, err := conn.Write(frame)
		for left := f.zeros; left > 0 && err == nil; left -= len(zeros) {
			_, err = conn.Write(zeros)
		}
	}
}
