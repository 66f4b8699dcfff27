// Package rawheaders is the representation of kafka.Headers. It lets package wire
// wrap and unwrap a record's header bytes, which applications must not do.
package rawheaders

// Section is empty, or a well-formed header section of a v2 record with a count above zero.
type Section struct{ encoded []byte }

// Wrap neither copies nor checks the bytes.
func Wrap(encoded []byte) Section { return Section{encoded} }

// Bytes returns what was wrapped.
func (s Section) Bytes() []byte { return s.encoded }
