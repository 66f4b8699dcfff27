package testcluster

import (
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"
)

// TimeDeadMembers makes kfake expire a member that dies during its join, as Kafka does. kfake starts a session's
// timer only if it can queue the join's reply, so such a member would otherwise keep its partitions for ever.
// Here kfake learns that a client is gone only when a write to it fails.
func TimeDeadMembers() kfake.Opt {
	return kfake.ListenFn(func(network, address string) (net.Listener, error) {
		l, err := net.Listen(network, address)
		return deafListener{l}, err
	})
}

type deafListener struct{ net.Listener }

func (l deafListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	closed := make(chan struct{})
	return deafConn{conn, closed, sync.OnceFunc(func() { close(closed) })}, nil
}

// deafConn holds a failed read back until it is closed.
type deafConn struct {
	net.Conn
	closed  chan struct{}
	release func()
}

func (c deafConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if err != nil {
		<-c.closed
	}
	return n, err
}

func (c deafConn) Close() error {
	c.release()
	return c.Conn.Close()
}
