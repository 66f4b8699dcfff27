//go:build !linux

package wire

import "net"

func bulk(conn net.Conn) func([]byte, int) (int, error) { return plainSource(conn) }
