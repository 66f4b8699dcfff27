package producer

import (
	"slices"
	"unsafe"
)

type callback = func(Metadata, error)

// listeners is a batch's callbacks, in the order of their arrival.
type listeners []listener

// listener is one callback for the records from first up to end. So a sender that gives all its records
// the same callback needs no memory for each.
type listener struct {
	call       callback
	first, end int32
}

func (ls *listeners) add(call callback, index int32) {
	all := *ls
	if n := len(all); n > 0 && all[n-1].end == index && same(all[n-1].call, call) {
		all[n-1].end++
		return
	}
	if len(all) == cap(all) {
		all = slices.Grow(all, 3*len(all)) // append grows a long slice in small steps
	}
	all = append(all, listener{call, index, index + 1})
	*ls = all
}

// next takes the oldest call off a list that is not empty.
func (ls *listeners) next() (call callback, index int32) {
	l := &(*ls)[0]
	if l.first++; l.first == l.end {
		*ls = (*ls)[1:]
	}
	return l.call, l.first - 1
}

// same reports whether two funcs are one closure: the same code, with the same variables.
func same(a, b callback) bool {
	return *(*unsafe.Pointer)(unsafe.Pointer(&a)) == *(*unsafe.Pointer)(unsafe.Pointer(&b))
}
