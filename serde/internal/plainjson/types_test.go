package plainjson

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"time"

	gojson "github.com/goccy/go-json"
)

// Types with methods of their own, which reflect cannot make.
type (
	// level is an enum, as text.
	level int
	// digest is like a UUID.
	digest [4]byte
	// shout is a string that is also text.
	shout string
	// letter is a byte that is text, so a slice of it is not base64.
	letter byte
	// list is a slice that is text.
	list []string
	// keptText keeps the bytes that it is given, against the rules of encoding.TextUnmarshaler.
	keptText struct{ Text []byte }
	// keptJSON does the same, and writes them back with spaces around.
	keptJSON struct{ Raw []byte }
	// byPointer marshals only where it has an address.
	byPointer struct{ N int }
	// textByPointer is the same, as text.
	textByPointer int
	// set is a map that marshals itself, also when it is nil.
	set map[string]bool
	// both has the methods of JSON and of text.
	both string
	// optional has its own idea of zero.
	optional struct{ N int }
	// withContext has methods that encoding/json does not know. A call of either panics.
	withContext struct {
		N int
		contextMethods
	}
	contextMethods interface {
		gojson.MarshalerContext
		gojson.UnmarshalerContext
	}
)

func (l level) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "<%d>", int(l)), nil }
func (l *level) UnmarshalText(b []byte) error {
	if *l += level(len(b)); len(b) == 3 {
		return errors.New("no such level")
	}
	return nil
}

func (d digest) MarshalText() ([]byte, error)  { return hex.AppendEncode(nil, d[:]), nil }
func (d *digest) UnmarshalText(b []byte) error { copy(d[:], b); return nil }

func (s shout) MarshalText() ([]byte, error)  { return []byte(s + "!"), nil }
func (s *shout) UnmarshalText(b []byte) error { *s = shout(strings.ToUpper(string(b))); return nil }

func (l letter) MarshalText() ([]byte, error)  { return []byte{byte(l)}, nil }
func (l *letter) UnmarshalText(b []byte) error { *l = letter(len(b)); return nil }

func (l *list) UnmarshalText(b []byte) error { *l = strings.Split(string(b), " "); return nil }

func (k *keptText) UnmarshalText(b []byte) error { k.Text = b; return nil }

func (k keptJSON) MarshalJSON() ([]byte, error)  { return fmt.Appendf(nil, " %s\n", k.Raw), nil }
func (k *keptJSON) UnmarshalJSON(b []byte) error { k.Raw = b; return nil }

func (p *byPointer) MarshalJSON() ([]byte, error)     { return fmt.Appendf(nil, "[ %d ]", p.N), nil }
func (p *textByPointer) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "#%d", int(*p)), nil }

func (s set) MarshalJSON() ([]byte, error)  { return json.Marshal(len(s)) }
func (s *set) UnmarshalJSON(b []byte) error { *s = set{string(b): true}; return nil }

func (both) MarshalJSON() ([]byte, error)    { return []byte(`"json"`), nil }
func (b both) MarshalText() ([]byte, error)  { return []byte("text " + b), nil }
func (b *both) UnmarshalJSON(v []byte) error { *b = "json " + both(v); return nil }
func (b *both) UnmarshalText(v []byte) error { *b = "text " + both(v); return nil }

func (o optional) IsZero() bool { return o.N < 0 }

// Types that embed others, or themselves.
type (
	Base struct {
		ID   string `json:"id"`
		Name string
		K    int `json:",omitempty"`
	}
	hidden struct {
		Name  string `json:"Name"`
		Extra []int
	}
	Count    int
	embedder struct {
		*Base
		hidden
		Count
		private int //nolint:unused // The decoders must pass it over.
	}
	hiddenPointer struct {
		*hidden
		A int
	}
	stamped struct {
		time.Time
		A int
	}
	// twoMethods embeds two types with the same methods, and so has none of them.
	twoMethods struct {
		level //nolint:unused // It is here for its methods.
		shout //nolint:unused // So is this.
		A     int
	}
	tree struct {
		A        int
		Next     *tree           `json:"next,omitempty"`
		Children []tree          `json:"k"`
		Named    map[string]tree `json:"s,omitempty"`
	}
	nest    []nest
	pointer *int
	octet   byte
	word    string
)

var (
	scalars = []reflect.Type{
		reflect.TypeFor[bool](), reflect.TypeFor[string](), reflect.TypeFor[word](), reflect.TypeFor[float32](), reflect.TypeFor[float64](),
		reflect.TypeFor[int](), reflect.TypeFor[int8](), reflect.TypeFor[int16](), reflect.TypeFor[int32](), reflect.TypeFor[int64](),
		reflect.TypeFor[uint](), reflect.TypeFor[uint8](), reflect.TypeFor[uint16](), reflect.TypeFor[uint32](), reflect.TypeFor[uint64](),
		reflect.TypeFor[[]byte](), reflect.TypeFor[time.Time](), reflect.TypeFor[time.Duration](),
	}
	specials = []reflect.Type{
		reflect.TypeFor[any](), reflect.TypeFor[map[string]any](), reflect.TypeFor[fmt.Stringer](), reflect.TypeFor[json.Number](), reflect.TypeFor[json.RawMessage](),
		reflect.TypeFor[big.Int](), reflect.TypeFor[net.IP](), reflect.TypeFor[netip.Addr](),
		reflect.TypeFor[level](), reflect.TypeFor[digest](), reflect.TypeFor[shout](), reflect.TypeFor[letter](), reflect.TypeFor[list](), reflect.TypeFor[keptText](),
		reflect.TypeFor[keptJSON](), reflect.TypeFor[byPointer](), reflect.TypeFor[textByPointer](), reflect.TypeFor[set](), reflect.TypeFor[both](),
		reflect.TypeFor[optional](), reflect.TypeFor[withContext](), reflect.TypeFor[embedder](), reflect.TypeFor[hiddenPointer](),
		reflect.TypeFor[stamped](), reflect.TypeFor[twoMethods](), reflect.TypeFor[struct{ time.Time }](), reflect.TypeFor[tree](), reflect.TypeFor[nest](),
		reflect.TypeFor[pointer](), reflect.TypeFor[octet](), reflect.TypeFor[uintptr](),
		reflect.TypeFor[func()](), reflect.TypeFor[chan int](), reflect.TypeFor[complex128](),
	}
	mapKeys = []reflect.Type{
		reflect.TypeFor[string](), reflect.TypeFor[string](), reflect.TypeFor[string](), reflect.TypeFor[string](), reflect.TypeFor[word](),
		reflect.TypeFor[int](), reflect.TypeFor[int8](), reflect.TypeFor[uint64](), reflect.TypeFor[bool](), reflect.TypeFor[float64](),
		reflect.TypeFor[level](), reflect.TypeFor[digest](), reflect.TypeFor[shout](), reflect.TypeFor[both](), reflect.TypeFor[json.Number](),
		reflect.TypeFor[textByPointer](),
	}
)
