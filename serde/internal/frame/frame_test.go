package frame_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe/serde/internal/frame"
)

// FuzzPrefix holds the parser to its own writer, and to franz-go's parser.
func FuzzPrefix(f *testing.F) {
	for _, seed := range []string{
		"", "\x00", "{}", "\x00\x00\x00\x00\x07\x00body", "\x00\x00\x00\x01\x00\x04\x02\x06body", "\x00\x00\x00\x00\x01\x02\x00",
		"\x010123456789abcdef\x00", "\x01short", "\x00\xff\xff\xff\xff", "\x00\x00\x00\x00\x01\x01",
		"\x00\x00\x00\x00\x01\xfe\xff\xff\xff\xff\xff\xff\xff\x7f", "\x00\x00\x00\x00\x01\x02\x80",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var oracle sr.ConfluentHeader
		id, rest, err := frame.CutID(b)
		if err != nil {
			if number, _, err := oracle.DecodeID(b); err == nil && number >= 0 && b[1] < 0x80 {
				t.Fatalf("refused the id %d", number)
			}
			return
		}
		if again := append(id.Append(nil), rest...); !bytes.Equal(again, b) {
			t.Fatalf("the id %v and its rest make %x", id, again)
		}
		path, payload, err := frame.CutIndexes(rest)
		if err != nil {
			return
		}
		want, wantPayload, err := oracle.DecodeIndex(rest, len(rest))
		if err != nil || !slices.Equal(path, want) || !bytes.Equal(payload, wantPayload) {
			t.Fatalf("got %v and %x; franz-go has %v and %x (%v)", path, payload, want, wantPayload, err)
		}
		if again, left, err := frame.CutIndexes(frame.AppendIndexes(nil, path)); err != nil || len(left) > 0 || !slices.Equal(again, path) {
			t.Fatalf("%v was written, and read as %v (%v)", path, again, err)
		}
	})
}

func TestIndexesAreZigzagVarintsWithAShortFormForTheFirstMessage(t *testing.T) {
	for encoded, path := range map[string][]int{"\x00": {0}, "\x02\x02": {1}, "\x04\x00\x00": {0, 0}, "\x04\x02\x80\x01": {1, 64}} {
		if got := frame.AppendIndexes(nil, path); string(got) != encoded {
			t.Errorf("%v is written as %x, want %x", path, got, encoded)
		}
		if got, _, err := frame.CutIndexes([]byte(encoded)); !slices.Equal(got, path) {
			t.Errorf("%x is read as %v (%v), want %v", encoded, got, err, path)
		}
	}
}
