package wire_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe/internal/wire"
)

func lz4Frame(t testing.TB, plain []byte, options ...lz4.Option) []byte {
	t.Helper()
	var out bytes.Buffer
	w := lz4.NewWriter(&out)
	if err := w.Apply(append(options, lz4.BlockSizeOption(lz4.Block64Kb))...); err != nil {
		t.Fatal(err)
	}
	_, _ = w.Write(plain)
	_ = w.Close()
	return out.Bytes()
}

// linkedLZ4Frame has blocks that refer back into the one before.
func linkedLZ4Frame(t testing.TB, plain []byte) []byte {
	t.Helper()
	out := []byte{0x04, 0x22, 0x4d, 0x18, 0x40, 0x40, 0xc0}
	var compressor lz4.Compressor
	var previous []byte
	for block := range slices.Chunk(plain, 64<<10) {
		dst := make([]byte, lz4.CompressBlockBound(len(block)))
		n, err := compressor.CompressBlockWithDict(block, dst, previous)
		if err != nil {
			t.Fatal(err)
		}
		out, previous = append(binary.LittleEndian.AppendUint32(out, uint32(n)), dst[:n]...), block
	}
	return append(out, 0, 0, 0, 0)
}

func xerialFrame(plain []byte) []byte {
	out := []byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01")
	for block := range slices.Chunk(plain, 32<<10) {
		block = peerCompress(wire.Snappy, block)
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(block))), block...)
	}
	return out
}

// unsizedZstdFrame declares a window and no content size, as Java's do.
func unsizedZstdFrame(t testing.TB, plain []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w, err := zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(2<<20))
	if err != nil {
		t.Fatal(err)
	}
	_, _ = w.Write(plain)
	_ = w.Close()
	return out.Bytes()
}

func TestEveryFramingOfEachCodecDecodes(t *testing.T) {
	noise := make([]byte, 150<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for shape, value := range map[string][]byte{
		"incompressible": noise,
		"repetitive":     bytes.Repeat(noise[:1000], 200),
		"beyond scratch": bytes.Repeat(noise[:1000], 3000),
	} {
		records := []kmsg.Record{{Value: value}}
		plain := encodeRecords(records)
		halves := func(codec wire.Codec, between ...byte) []byte {
			return slices.Concat(peerCompress(codec, plain[:999]), between, peerCompress(codec, plain[999:]))
		}
		skippable := []byte{0x53, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 'h', 'i'}
		for name, body := range map[string][]byte{
			"snappy raw":           peerCompress(wire.Snappy, plain),
			"snappy xerial":        xerialFrame(plain),
			"lz4 bare":             lz4Frame(t, plain, lz4.ChecksumOption(false)),
			"lz4 with checksums":   lz4Frame(t, plain, lz4.ChecksumOption(true), lz4.BlockChecksumOption(true)),
			"lz4 with its size":    lz4Frame(t, plain, lz4.SizeOption(uint64(len(plain)))),
			"lz4 linked":           linkedLZ4Frame(t, plain),
			"lz4 several frames":   halves(wire.LZ4, skippable...),
			"gzip several members": halves(wire.Gzip),
			"zstd several frames":  halves(wire.Zstd, skippable...),
			"zstd without a size":  unsizedZstdFrame(t, plain),
		} {
			t.Run(name+", "+shape, func(t *testing.T) {
				codec, err := wire.ParseCodec(strings.Fields(name)[0])
				if err != nil {
					t.Fatal(err)
				}
				var log []byte
				for offset := range int64(2) {
					log = append(log, batchAt(offset, wire.None, records, holding(body), func(b *kmsg.RecordBatch) { b.Attributes = int16(codec) })...)
				}
				for _, r := range wantOffsets(t, decoderOf(t, 0, log), 2, 0, 1) {
					if !bytes.Equal(r.Value, value) {
						t.Errorf("the value at offset %d differs", r.Offset)
					}
				}
			})
		}
	}
}

func TestCodecsWorkInsideAndBetweenSynctestBubbles(t *testing.T) {
	for _, w := range []workload{{valueSize: 100, perBatch: 10}, {valueSize: 1000, perBatch: 300}} {
		messages := w.messages(rand.New(rand.NewPCG(1, 1)))
		roundTrip := func(t *testing.T) {
			for _, codec := range compressed {
				if records, _, err := drain(decoderOf(t, 0, build(new(wire.Builder), nil, messages).Seal(codec, nil))); len(records) != len(messages) {
					t.Fatalf("%v: got %d records, error %v", codec, len(records), err)
				}
			}
		}
		synctest.Test(t, roundTrip)
		synctest.Test(t, roundTrip)
		roundTrip(t)
	}
}

func TestParseCodecTakesAnyLetterCaseAndListsTheChoices(t *testing.T) {
	for want, name := range []string{"None", "GZIP", "snappy", "Lz4", "zStd"} {
		if got, err := wire.ParseCodec(name); err != nil || int(got) != want || got.String() != strings.ToLower(name) {
			t.Errorf("ParseCodec(%q) = %v, %v", name, got, err)
		}
	}
	if _, err := wire.ParseCodec("brotli"); err == nil || !strings.Contains(err.Error(), "zstd") {
		t.Errorf("got error %v", err)
	}
}
