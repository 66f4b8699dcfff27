package producer

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/telemetry"
)

// DefaultCodec remembers that a cluster refuses a codec which the user did not choose.
// The producers of a client or a consumer share one, so that they warn only once.
type DefaultCodec struct{ refused atomic.Bool }

func (c *DefaultCodec) isRefused() bool { return c != nil && c.refused.Load() }

// hasDefaultCodec reports whether a batch has a codec that nobody chose.
func (c *Config) hasDefaultCodec(b *batch) bool {
	return c.DefaultCodec != nil && !b.targetsCodec && b.codec != wire.None
}

// refusesCodec reports whether a batch's failure may be due to its codec. Azure Event Hubs blames the message format.
func refusesCodec(b *batch, err error) bool {
	if tooOld, ok := errors.AsType[*wire.VersionError](err); ok {
		return b.codec == wire.Zstd && tooOld.For == wire.NeedOfZstd
	}
	return b.besideCompressed && isAny(err, kafka.UnsupportedCompressionType, kafka.UnsupportedForMessageFormat)
}

// handleCodec has a batch with the default codec sent again uncompressed, under the same sequence numbers.
// Only its success proves that the codec was at fault: a topic in an old message format gives the same error.
func (s *sender) handleCodec(pt *partition, b *batch, err error) {
	if s.producer.cfg.hasDefaultCodec(b) {
		b.codecErr = err
		b.decompress()
		return
	}
	setting := "producer.compression"
	if b.targetsCodec {
		setting = "the target's Compression"
	}
	s.drop(pt, fmt.Errorf("%w; %s is %v, which the broker does not take", err, setting, b.codec))
}

func (b *batch) decompress() { b.codec, b.bytes = wire.None, b.draft.Decompress() }

func (p *Producer) giveUpCodec(refusal error) {
	if !p.cfg.DefaultCodec.refused.Swap(true) {
		p.cfg.Bus.Emit(telemetry.CodecRefused{Codec: p.cfg.Codec.String(), Err: refusal})
	}
}
