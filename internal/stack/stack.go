// Package stack readies a short-lived goroutine for deep calls.
package stack

// Grow gives the calling goroutine a stack of 8 KiB. The runtime would get there
// in two steps, and each would adjust every frame that is on the stack by then.
func Grow() { frame(0) }

//go:noinline
func frame(at int) byte {
	if at == 0 {
		return 0 // the check on entry has done the work
	}
	var room [4 << 10]byte
	return room[at]
}
