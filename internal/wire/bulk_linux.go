package wire

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxLowWater is the most bytes that a reader waits to have gathered.
const maxLowWater = 256 << 10

// bulkReader reads a TCP socket with few wake-ups, which otherwise cost as much
// as the copying. Even a small fetch response arrives in many pieces, since Kafka
// writes each partition's records separately. The rest of a response is known to
// be coming, so the kernel is asked to wake the reader only once all of it, or
// maxLowWater, has arrived.
//
// Its system calls cannot block, so they bypass the scheduler. That would wake
// its monitor thread, and hand the processor to another thread during a long copy.
type bulkReader struct {
	raw      syscall.RawConn
	lowWater int
	try      func(fd uintptr) bool // readOrWait, bound once

	// The read in progress.
	into   []byte
	due, n int
	errno  syscall.Errno
}

// bulk returns the best reader for a connection.
func bulk(conn net.Conn) func([]byte, int) (int, error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return plainSource(conn)
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return plainSource(conn)
	}
	r := &bulkReader{raw: raw, lowWater: 1}
	r.try = r.readOrWait
	return r.Read
}

func (r *bulkReader) Read(p []byte, due int) (int, error) {
	r.into, r.due, r.n, r.errno = p, due, 0, syscall.EAGAIN
	err := r.raw.Read(r.try)
	if errors.Is(err, os.ErrDeadlineExceeded) && r.lowWater > 1 {
		// A slow link is not a silent one.
		_ = r.raw.Control(r.read)
	}
	r.into = nil
	switch {
	case r.n > 0:
		return r.n, nil
	case err != nil:
		return 0, err
	case r.errno != 0:
		return 0, os.NewSyscallError("read", r.errno)
	}
	return 0, io.EOF
}

func (r *bulkReader) read(fd uintptr) {
	for r.errno = syscall.EINTR; r.errno == syscall.EINTR; {
		var n uintptr
		n, _, r.errno = syscall.RawSyscall(syscall.SYS_READ, fd, uintptr(unsafe.Pointer(unsafe.SliceData(r.into))), uintptr(len(r.into)))
		if r.errno == 0 {
			r.n = int(n)
		}
	}
}

// readOrWait reports false if the socket is to be waited for.
func (r *bulkReader) readOrWait(fd uintptr) bool {
	r.read(fd)
	if r.errno != syscall.EAGAIN {
		return true
	}
	wanted := min(max(r.due, 1), maxLowWater)
	if wanted == r.lowWater || !setLowWater(fd, int32(wanted)) {
		return false
	}
	// Bytes that came just before the mark was lowered have woken nobody.
	r.lowWater = wanted
	r.read(fd)
	return r.errno != syscall.EAGAIN
}

func setLowWater(fd uintptr, bytes int32) (ok bool) {
	_, _, errno := syscall.RawSyscall6(unix.SYS_SETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, uintptr(unsafe.Pointer(&bytes)), unsafe.Sizeof(bytes), 0)
	return errno == 0
}
