package wire

import (
	"bufio"
	"crypto/tls"
	"net"
)

const (
	// tlsReadAhead holds several TLS records, which crypto/tls would read with a system call each.
	tlsReadAhead = 64 << 10
	// tlsHeldBytes is more than crypto/tls can have read and not yet returned when it reads again: part of one record.
	tlsHeldBytes = 32 << 10
)

// tlsTransport is the connection under a TLS layer. It gives that layer the bulk reads of a plain socket.
type tlsTransport struct {
	net.Conn
	ahead *bufio.Reader
	due   int // of ciphertext, at least
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func newTLSTransport(conn net.Conn) *tlsTransport {
	t, read := &tlsTransport{Conn: conn}, bulk(conn)
	t.ahead = bufio.NewReaderSize(readerFunc(func(p []byte) (int, error) {
		n, err := read(p, t.due)
		t.due -= n
		return n, err
	}), tlsReadAhead)
	return t
}

func (t *tlsTransport) Read(p []byte) (int, error) { return t.ahead.Read(p) }

// sourceOf returns the best way to read a connection.
func sourceOf(conn net.Conn) func(p []byte, due int) (int, error) {
	if secured, ok := conn.(*tls.Conn); ok {
		if t, ok := secured.NetConn().(*tlsTransport); ok {
			return func(p []byte, due int) (int, error) {
				t.due = due - tlsHeldBytes - t.ahead.Buffered()
				return secured.Read(p)
			}
		}
	}
	return bulk(conn)
}
