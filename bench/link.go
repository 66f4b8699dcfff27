package main

import (
	"bufio"
	"io"
	"net"
	"strings"
	"time"
)

// slowLink relays connections, and delays their bytes without limiting their rate. A client starts each connection
// with a line that names the broker.
func slowLink(roundTrip time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client, roundTrip/2)
		}
	}()
	return listener, nil
}

func relay(client net.Conn, delay time.Duration) {
	defer client.Close()
	requests := bufio.NewReader(client)
	addr, err := requests.ReadString('\n')
	if err != nil {
		return
	}
	broker, err := net.Dial("tcp", strings.TrimSpace(addr))
	if err != nil {
		return
	}
	go copyLate(broker, requests, delay)
	copyLate(client, broker, delay)
}

// copyLate writes each piece a delay after it was read, and closes to at the end.
func copyLate(to io.WriteCloser, from io.Reader, delay time.Duration) {
	type piece struct {
		bytes []byte
		due   time.Time
	}
	pieces, spare := make(chan piece, 4096), make(chan []byte, 4096)
	go func() {
		defer close(pieces)
		for {
			var buf []byte
			select {
			case buf = <-spare:
			default:
				buf = make([]byte, 256<<10)
			}
			n, err := from.Read(buf)
			if pieces <- (piece{buf[:n], time.Now().Add(delay)}); err != nil {
				return
			}
		}
	}()
	defer to.Close()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.bytes) // the other direction finds a broken connection too, and ends this one
		select {
		case spare <- p.bytes[:cap(p.bytes)]:
		default:
		}
	}
}
