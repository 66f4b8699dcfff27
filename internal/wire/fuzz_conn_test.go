package wire_test

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/wire"
)

// decodedRatio bounds the memory that one byte of a response costs. docs/brokers.md states it.
const decodedRatio = 128

func framed(correlation uint32, body []byte) []byte {
	head := binary.BigEndian.AppendUint32(nil, uint32(len(body)+4))
	return append(binary.BigEndian.AppendUint32(head, correlation), body...)
}

var servesEverything = func() []byte {
	resp := kmsg.ApiVersionsResponse{Version: 3}
	for key, r := range wire.Implemented() {
		resp.ApiKeys = append(resp.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: key.Int16(), MinVersion: r.Min, MaxVersion: r.Max})
	}
	return framed(1, resp.AppendTo(nil))
}()

// converse sends a call to a peer in memory, which gives one answer to each request and then hangs up.
func converse(t testing.TB, call wire.Call, pins wire.Pins, answers ...[]byte) wire.Reply {
	t.Helper()
	client, peer := net.Pipe()
	go func() {
		defer func() { _ = peer.Close() }()
		for _, answer := range answers {
			var size uint32
			if binary.Read(peer, binary.BigEndian, &size) != nil {
				return
			}
			_, _ = io.CopyN(io.Discard, peer, int64(size))
			_, _ = peer.Write(answer)
		}
	}()
	closed, replies := make(chan struct{}), make(chan wire.Reply, 1)
	conn := wire.Open(t.Context(), "memory:9092", &wire.DialConfig{
		Dial: func(context.Context, string, string) (net.Conn, error) { return client, nil }, Timeout: rig.Patience / 2,
	}, wire.Hooks{Opened: func() {}, Throttled: func(time.Duration) {}, Closed: func(error) { close(closed) }})
	defer func() {
		conn.Close()
		<-closed
	}()
	call.Ctx, call.Done = wire.WithPins(t.Context(), pins), func(r wire.Reply) { replies <- r }
	conn.Send(&call)
	select {
	case reply := <-replies:
		return reply
	case <-time.After(rig.Patience):
		t.Fatal("the call was never answered")
		return wire.Reply{}
	}
}

// answerWith returns what becomes of a request that a broker answers with these bytes.
func answerWith(t testing.TB, key kmsg.Key, version int16, stream []byte) wire.Reply {
	t.Helper()
	return converse(t, wire.Call{Request: key.Request()}, wire.Pins{key: version}, servesEverything, stream)
}

// headerOf returns what stands between a response's correlation id and its body.
func headerOf(resp kmsg.Response) []byte {
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		return []byte{0}
	}
	return nil
}

func FuzzResponseFrame(f *testing.F) {
	claimed := wire.Implemented()
	keys := slices.Sorted(maps.Keys(claimed))
	for i, key := range keys {
		for _, version := range []int16{claimed[key].Min, claimed[key].Max} {
			resp := key.Response()
			resp.SetVersion(version)
			f.Add(uint8(i), uint8(version-claimed[key].Min), true, resp.AppendTo(headerOf(resp)))
		}
	}
	f.Add(uint8(1), uint8(8), true, append([]byte{1, 5, 1, 0}, richResponse(12)...))
	f.Add(uint8(3), uint8(0), false, []byte("\x7f\xff\xff\xff\x00\x00\x00\x02"))
	f.Fuzz(func(t *testing.T, api, version uint8, wellFramed bool, stream []byte) {
		key := keys[int(api)%len(keys)]
		r := claimed[key]
		if wellFramed {
			stream = framed(2, stream)
		}
		rig.AllocatesAtMost(t, 8<<20+decodedRatio*len(stream), func() {
			req := key.Request()
			if produce, ok := req.(*kmsg.ProduceRequest); ok {
				produce.Acks = -1
			}
			reply := converse(t, wire.Call{Request: req}, wire.Pins{key: r.Min + int16(version)%(r.Max-r.Min+1)}, servesEverything, stream)
			switch {
			case reply.Err == nil && reply.Response == nil && reply.Fetch == nil:
				t.Fatal("neither an answer nor an error")
			case reply.Err != nil && wellFramed && !errors.Is(reply.Err, wire.ErrMalformed):
				t.Fatalf("a whole frame failed with %v", reply.Err)
			}
		})
	})
}

func FuzzFirstResponse(f *testing.F) {
	f.Add(servesEverything, []byte{})
	f.Add(framed(1, []byte{0, 35, 0, 0, 0, 0}), framed(2, []byte{0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 2}))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"), []byte{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		rig.AllocatesAtMost(t, 8<<20+decodedRatio*(len(first)+len(second)), func() {
			// A first answer that is cut short ends in a timeout, which takes no time in a bubble.
			synctest.Test(t, func(t *testing.T) {
				if reply := converse(t, wire.Call{Request: kmsg.Metadata.Request()}, nil, first, second); reply.Err == nil && reply.Response == nil {
					t.Fatal("neither an answer nor an error")
				}
			})
		})
	})
}

// Each place in an empty response is tried as a count that claims all of the zeros after it.
func TestACountCostsMemoryOnlyInProportionToItsFrame(t *testing.T) {
	const size = 32 << 10
	for key, r := range wire.Implemented() {
		for _, version := range []int16{r.Min, r.Max} {
			resp := key.Response()
			resp.SetVersion(version)
			empty := resp.AppendTo(headerOf(resp))
			for at := range empty {
				for _, count := range []uint32{math.MaxInt32, size / 8} {
					claim := binary.BigEndian.AppendUint32(nil, count)
					if resp.IsFlexible() {
						claim = binary.AppendUvarint(nil, uint64(count))
					}
					stream := framed(2, slices.Concat(empty[:at], claim, make([]byte, size)))
					rig.AllocatesAtMost(t, decodedRatio*size, func() { answerWith(t, key, version, stream) })
				}
			}
		}
	}
}

func TestAHeaderThatRunsPastItsFrameIsMalformed(t *testing.T) {
	for _, header := range []string{"", "\x01", "\x01\x00\x03", "\x80", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"} {
		rig.Is(t, answerWith(t, kmsg.Metadata, 12, framed(2, []byte(header))).Err, wire.ErrMalformed)
	}
}
