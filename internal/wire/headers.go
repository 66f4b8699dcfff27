package wire

import (
	"github.com/troupe-go/troupe/internal/rawheaders"
	"github.com/troupe-go/troupe/kafka"
)

// HeadersOf wraps the header section of a v2 record, from its count on, without
// copying it. The caller has checked that it is well formed and holds a header.
func HeadersOf(encoded []byte) kafka.Headers { return kafka.Headers(rawheaders.Wrap(encoded)) }

// EncodedHeaders is the inverse of HeadersOf. It returns nil when there are none.
func EncodedHeaders(h kafka.Headers) []byte { return rawheaders.Section(h).Bytes() }
