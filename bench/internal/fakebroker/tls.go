package main

import (
	"bufio"
	"crypto/tls"
	"net"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/troupe-go/troupe/internal/testpki"
)

// alsoTLS serves TLS and plaintext on one port, since kfake advertises only one. Topics are filled in plaintext.
func alsoTLS(caFile string) kfake.Opt {
	return kfake.ListenFn(func(network, addr string) (net.Listener, error) {
		ca := testpki.NewAuthority("bench")
		if err := os.WriteFile(caFile, ca.Cert, 0o600); err != nil {
			return nil, err
		}
		listener, err := net.Listen(network, addr)
		return dualListener{listener, ca.Server("127.0.0.1")}, err
	})
}

type dualListener struct {
	net.Listener
	security *tls.Config
}

func (l dualListener) Accept() (net.Conn, error) {
	const tlsHandshake = 22
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	peeked := peekedConn{conn, bufio.NewReader(conn)}
	if first, err := peeked.in.Peek(1); err == nil && first[0] == tlsHandshake {
		return tls.Server(peeked, l.security), nil
	}
	return peeked, nil
}

type peekedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.in.Read(p) }
