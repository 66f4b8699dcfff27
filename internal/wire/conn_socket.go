package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxResponseBytes limits every response but Fetch, whose records are admitted
// partition by partition against the memory budget.
const MaxResponseBytes = 100 << 20

// maxGreetingBytes limits the responses that come before authentication, and so from anyone.
const maxGreetingBytes = 1 << 20

func responseLimit(api kmsg.Key) int {
	if api == kmsg.ApiVersions || api == kmsg.SASLHandshake || api == kmsg.SASLAuthenticate {
		return maxGreetingBytes
	}
	return MaxResponseBytes
}

const (
	readBufferSize = 16 << 10
	// keptWriteBuffer is the largest request buffer that a socket keeps for reuse.
	keptWriteBuffer = 4 << 20
)

// socket reads and writes frames. One goroutine may read while another writes.
type socket struct {
	net.Conn
	versions  versions
	formatter *kmsg.RequestFormatter
	timeout   time.Duration
	host      string
	renewAt   time.Time // zero unless the SASL session expires

	out         []byte
	correlation int32

	// source reads into p, when due bytes are known to be coming.
	source func(p []byte, due int) (int, error)
	due    int
	in     *bufio.Reader
	// patience, while a body is being read, is how long each read may take. A
	// large response on a slow link thus fails only if it stops arriving.
	patience time.Duration
}

func newSocket(conn net.Conn, host string, cfg *DialConfig) *socket {
	s := &socket{
		Conn:      conn,
		source:    sourceOf(conn),
		host:      host,
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(cfg.ClientID)),
		timeout:   cfg.Timeout,
	}
	s.in = bufio.NewReaderSize(s, readBufferSize)
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	if s.patience > 0 {
		if err := s.SetReadDeadline(time.Now().Add(s.patience)); err != nil {
			return 0, err
		}
	}
	n, err := s.source(p, s.due)
	s.due -= n
	return n, err
}

// plainSource reads a connection of any kind.
func plainSource(conn net.Conn) func([]byte, int) (int, error) {
	return func(p []byte, _ int) (int, error) { return conn.Read(p) }
}

// ErrNameTooLong is the error of a request that cannot be encoded.
var ErrNameTooLong = errors.New("a name in the request is longer than the protocol allows")

// encode readies a request for flush and returns its correlation id.
func (s *socket) encode(req kmsg.Request) (int32, error) {
	s.correlation++
	s.out = s.formatter.AppendRequest(s.out[:0], req, s.correlation)
	if len(s.out) == 0 {
		return 0, ErrNameTooLong
	}
	return s.correlation, nil
}

func (s *socket) flush() error {
	if err := s.SetWriteDeadline(time.Now().Add(s.timeout)); err != nil {
		return err
	}
	_, err := s.Write(s.out)
	if cap(s.out) > keptWriteBuffer {
		s.out = nil
	}
	return err
}

// readHeader returns the number of bytes that follow the correlation id.
func (s *socket) readHeader() (size int, correlation int32, err error) {
	head, err := s.in.Peek(8)
	if err != nil {
		return 0, 0, err
	}
	size = int(int32(binary.BigEndian.Uint32(head))) - 4
	correlation = int32(binary.BigEndian.Uint32(head[4:]))
	if size < 0 {
		return 0, 0, fmt.Errorf("%w: a frame of %d bytes", ErrMalformed, size+4)
	}
	_, err = s.in.Discard(8)
	return size, correlation, err
}

func (s *socket) readBody(call *Call, size int, patience time.Duration) (Reply, error) {
	s.patience, s.due = patience, size-s.in.Buffered()
	defer func() { s.patience = 0 }()

	req := call.Request
	// An ApiVersions response keeps the old header, so that any client can read it.
	if req.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		header := bodyReader{r: s.in, left: size, flexible: true}
		header.skipTags()
		if header.err != nil {
			return Reply{}, header.err
		}
		size = header.left
	}
	if req.Key() == kmsg.Fetch.Int16() {
		fetch, err := ReadFetch(s.in, size, req.GetVersion(), call.Fetch)
		return Reply{Fetch: fetch}, err
	}

	if limit := responseLimit(kmsg.Key(req.Key())); size > limit {
		return Reply{}, fmt.Errorf("%w: %d bytes, above the limit of %d", ErrMalformed, size, limit)
	}
	var body bytes.Buffer // grows with the bytes that really arrive, not with the claim
	if req.Key() == kmsg.ShareFetch.Int16() {
		body.Grow(min(size, trustedBytes) + bytes.MinRead) // records, which are worth not copying
	}
	if _, err := io.CopyN(&body, s.in, int64(size)); err != nil {
		return Reply{}, err
	}
	resp := req.ResponseKind()
	if req.Key() == kmsg.ApiVersions.Int16() && !bytes.HasPrefix(body.Bytes(), []byte{0, 0}) {
		resp.SetVersion(0) // the form in which a broker refuses a version
	}
	if err := resp.ReadFrom(body.Bytes()); err != nil {
		return Reply{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return Reply{Response: resp}, nil
}
