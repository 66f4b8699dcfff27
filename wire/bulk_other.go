//go:build !linux

package wire

import (
	"io"
	"net"
)

func bulk(conn net.Conn) io.Reader { return conn }
