package plainjson

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	// Some names are equal but for their case, as Unicode folds it: the Kelvin sign is a K, and the long s an S.
	fieldNames = []string{"A", "B", "K", "S", "Id", "ID", "Name", "NAME", "Été", "AVeryLongNameThatFillsMoreThanFourWords"}
	tagNames   = []string{"", "", "", "", "a", "A", "k", "\u212a", "ſ", "id", "name", "-", "a.b", "a_b", "a b", "<b>", "été", "ǅ", "a'b", `a\b`, "😀"}
	tagOptions = []string{"", "", "", "", "", ",", ",omitempty", ",omitempty", ",omitzero", ",omitzero,omitempty", ",string", ",string,omitempty", ",unknown", ",inline"}

	numbers = strings.Fields(`0 -0 1 -1 7 42 127 128 -128 -129 255 256 65535 65536 2147483647 2147483648 4294967296 9007199254740993
		9223372036854775807 9223372036854775808 -9223372036854775808 -9223372036854775809 18446744073709551615 18446744073709551616
		36893488147419103233 123456789012345678901234567890 1.0 -0.0 0.1 1e2 1E+2 1e-7 1e21 1e-400 1e400 3.4028235e38 3.4028236e38 1e-46
		1.00000005960464477539062500001 4.9e-324 2.2250738585072011e-308 1.7976931348623159e308 0e999999999999999999999`)
	badNumbers = strings.Fields(`01 +1 - 1. .5 1e 0x10 1_0 NaN Infinity -01`)
	pieces     = []string{
		"a", "Name", " ", "é", "😀", "<&>", "\u2028", "\x7f", "\ufffd", "\xff", "\xc3", "\xed\xa0\x80", "\xf0\x9f\x98", "null", "true", "12", "QUJD", "QQ==", "=",
		`\n`, `\r`, `\b\f\t`, `\"`, `\\`, `\/`, `\u0000`, `\u0041`, `\u00e9`, `\ud83d\ude00`, `\ud83d`, `\ude00`, `\ud83d\u0041`, strings.Repeat("long ", 14),
	}
	times = []string{
		"2024-02-29T09:30:00Z", "2024-02-29T09:30:00.123456789+05:30", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59.5-00:00",
		"2023-02-29T09:30:00Z", "2024-02-29T9:30:00Z", "2024-02-29T09:30:00,5Z", "2024-02-29T09:30:00+24:00", `2024-02-29T09:30:00\u005a`, "10.0.0.1",
	}
)

// generator makes Go types, documents that nearly fit them, and values of them.
type generator struct{ *rand.Rand }

func pick[T any](g generator, from []T) T { return from[g.IntN(len(from))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) goType(depth int) reflect.Type {
	if depth == 0 || g.oneIn(3) {
		if g.oneIn(3) {
			return pick(g, specials)
		}
		return pick(g, scalars)
	}
	switch g.IntN(7) {
	case 0:
		return reflect.PointerTo(g.goType(depth - 1))
	case 1:
		return reflect.SliceOf(g.goType(depth - 1))
	case 2:
		return reflect.ArrayOf(g.IntN(3), g.goType(depth-1))
	case 3:
		return reflect.MapOf(pick(g, mapKeys), g.goType(depth-1))
	}
	return g.structType(depth)
}

func (g generator) structType(depth int) reflect.Type {
	var fields []reflect.StructField
	for _, i := range g.Perm(len(fieldNames))[:g.IntN(5)] {
		field := reflect.StructField{Name: fieldNames[i], Type: g.goType(depth - 1)}
		if depth > 1 && g.oneIn(4) {
			field.Anonymous, field.Type = true, g.structType(depth-1)
			if g.oneIn(2) {
				field.Type = reflect.PointerTo(field.Type)
			}
		}
		if g.oneIn(2) {
			field.Tag = reflect.StructTag("json:" + strconv.Quote(pick(g, tagNames)+pick(g, tagOptions)))
		}
		fields = append(fields, field)
	}
	return reflect.StructOf(fields)
}

// document returns JSON for t. Some have a byte changed, added or cut.
func (g generator) document(t reflect.Type) []byte {
	doc := []byte(g.json(t, 5))
	if !g.oneIn(5) {
		return doc
	}
	at, with := g.IntN(len(doc)), pick(g, []byte("\x00\n\x1f \",:[]{}\\-.0eu\xff"))
	switch g.IntN(4) {
	case 0:
		return doc[:at]
	case 1:
		return slices.Delete(doc, at, at+1)
	case 2:
		return slices.Insert(doc, at+1, with)
	}
	doc[at] = with
	return doc
}

func (g generator) json(t reflect.Type, depth int) string {
	switch {
	case depth == 0 || g.oneIn(12):
		return "null"
	case g.oneIn(15):
		return " " + g.json(t, depth) + "\r\n\t"
	case t.Kind() == reflect.Interface || g.oneIn(25):
		return g.json(pick(g, append(scalars[:5:5], reflect.TypeFor[[]any](), reflect.TypeFor[map[string]any]())), depth-1)
	case t.Kind() == reflect.Pointer:
		return g.json(t.Elem(), depth)
	case has[encoding.TextUnmarshaler](t) && g.oneIn(2) || t == reflect.TypeFor[time.Time]():
		return `"` + pick(g, times) + `"`
	case has[encoding.TextUnmarshaler](t) || t.Kind() == reflect.String && !g.oneIn(9):
		return g.quoted()
	}
	switch t.Kind() {
	case reflect.Bool:
		return pick(g, []string{"true", "false"})
	case reflect.Slice, reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 && g.oneIn(2) {
			return g.quoted()
		}
		return "[" + g.list(func() string { return g.json(t.Elem(), depth-1) }) + "]"
	case reflect.Map:
		return "{" + g.list(func() string { return g.asString(g.json(t.Key(), 1)) + ":" + g.json(t.Elem(), depth-1) }) + "}"
	case reflect.Struct:
		fields := append(reflect.VisibleFields(t), reflect.StructField{Name: "Unknown", Type: reflect.TypeFor[any]()})
		return "{" + g.list(func() string { return g.member(pick(g, fields), depth) }) + "}"
	}
	return g.number()
}

// list repeats a struct's keys often, since it draws them from few.
func (g generator) list(item func() string) string {
	items := make([]string, g.IntN(5))
	if g.oneIn(200) {
		items = make([]string, 70)
	}
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, ",")
}

func (g generator) member(field reflect.StructField, depth int) string {
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	name = cmp.Or(name, field.Name)
	name = pick(g, []string{name, name, name, field.Name, strings.ToUpper(name), strings.ToLower(name), pick(g, tagNames), name + "_"})
	key, _ := json.Marshal(name)
	if name != "" && name[0] < 0x80 && g.oneIn(10) {
		key = fmt.Appendf(nil, `"\u%04x%s"`, name[0], name[1:])
	}
	value := g.json(field.Type, depth-1)
	if strings.Contains(options, "string") && !g.oneIn(8) {
		value = strconv.Quote(value)
	}
	return string(key) + ":" + value
}

func (g generator) asString(value string) string {
	if strings.HasPrefix(value, `"`) {
		return value
	}
	return strconv.Quote(value)
}

func (g generator) number() string {
	switch n := g.IntN(30); {
	case n == 0:
		return pick(g, badNumbers)
	case n < 4:
		return fmt.Sprintf("%d.%de%d", g.Uint64()>>g.IntN(64), g.Uint64()>>g.IntN(64), g.IntN(80)-50)
	case n < 14:
		return pick(g, numbers)
	}
	return strconv.Itoa(g.IntN(100))
}

func (g generator) quoted() string { return `"` + g.text() + `"` }

func (g generator) text() (s string) {
	for range g.IntN(4) {
		s += pick(g, pieces)
	}
	return s
}

// fill sets v to a random value, with some that no document decodes to: bad UTF-8, NaN, and the year 10000.
func (g generator) fill(v reflect.Value, depth int) {
	if depth == 0 || !v.CanSet() || g.oneIn(5) {
		return
	}
	filled := func(t reflect.Type) reflect.Value {
		inner := reflect.New(t).Elem()
		g.fill(inner, depth-1)
		return inner
	}
	switch t := v.Type(); {
	case t == reflect.TypeFor[time.Time]():
		zone := pick(g, []*time.Location{time.UTC, time.FixedZone("", 19800), time.FixedZone("", -1), time.FixedZone("", 90000)})
		v.Set(reflect.ValueOf(time.Unix(g.Int64N(3e11), pick(g, []int64{0, 5e8, 1})).In(zone)))
	case t == reflect.TypeFor[json.Number]():
		v.SetString(g.number())
	case t == reflect.TypeFor[json.RawMessage]() || t == reflect.TypeFor[[]byte]():
		v.SetBytes(g.document(reflect.TypeFor[any]()))
	case t == reflect.TypeFor[any]():
		v.Set(filled(g.goType(1)))
	case v.CanInt():
		v.SetInt(int64(g.Uint64()) >> g.IntN(64))
	case v.CanUint():
		v.SetUint(g.Uint64() >> g.IntN(64))
	case v.CanFloat():
		f, _ := strconv.ParseFloat(g.number(), 64)
		v.SetFloat(pick(g, []float64{f, f, -f, math.Float64frombits(g.Uint64())}))
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	case t.Kind() == reflect.String:
		v.SetString(g.text() + pick(g, []string{"", "", "\x00\b\f\n\x1f"}))
	case t.Kind() == reflect.Pointer:
		v.Set(filled(t.Elem()).Addr())
	case t.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range g.IntN(4) {
			v.SetMapIndex(filled(t.Key()), filled(t.Elem()))
		}
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 0, 0))
		for range g.IntN(4) {
			v.Set(reflect.Append(v, filled(t.Elem())))
		}
	case t.Kind() == reflect.Array:
		for i := range v.Len() {
			g.fill(v.Index(i), depth-1)
		}
	case t.Kind() == reflect.Struct:
		for i := range v.NumField() {
			g.fill(v.Field(i), depth-1)
		}
	}
}
