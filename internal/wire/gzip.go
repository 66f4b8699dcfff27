package wire

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
)

type gzipEncoder struct {
	out    appender
	writer *gzip.Writer
}

type gzipDecoder struct {
	in     bytes.Reader
	reader gzip.Reader
	beyond [1]byte
}

var gzipEncoders, gzipDecoders sync.Pool

func encodeGzip(dst, src []byte) []byte {
	e, ok := gzipEncoders.Get().(*gzipEncoder)
	if !ok {
		e = &gzipEncoder{writer: gzip.NewWriter(nil)}
	}
	defer gzipEncoders.Put(e)
	e.writer.Reset(&e.out)
	return e.out.encode(e.writer, dst, src)
}

// withGzip lends use a decoder for all the members in src.
func withGzip(src []byte, use func(*gzipDecoder) (int, error)) (int, error) {
	d, ok := gzipDecoders.Get().(*gzipDecoder)
	if !ok {
		d = new(gzipDecoder)
	}
	defer gzipDecoders.Put(d)
	d.in.Reset(src)
	defer d.in.Reset(nil)
	if err := d.reader.Reset(&d.in); err != nil {
		return 0, err
	}
	return use(d)
}

func decodeGzip(dst, src []byte) (int, error) {
	return withGzip(src, func(d *gzipDecoder) (n int, err error) {
		// io.ReadFull would report a truncated stream and a short one alike.
		for err == nil {
			into := dst[n:]
			if len(into) == 0 {
				into = d.beyond[:]
			}
			var read int
			read, err = d.reader.Read(into)
			n += read
			if n > len(dst) {
				return 0, errNoRoom
			}
		}
		if errors.Is(err, io.EOF) {
			return n, nil
		}
		return 0, err
	})
}

func measureGzip(src []byte, limit int) (int, error) {
	return withGzip(src, func(d *gzipDecoder) (int, error) { return measureStream(&d.reader, limit) })
}
