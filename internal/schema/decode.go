package schema

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Node is a YAML value whose scalars are kept as they were typed. It is filled
// through the form of UnmarshalYAML that every Go YAML library calls, so a
// config behaves the same inside an application's own file.
type Node struct {
	mapping map[string]Node
	list    []Node
	scalar  *string
}

// UnmarshalYAML implements the function form of yaml.Unmarshaler.
func (n *Node) UnmarshalYAML(unmarshal func(any) error) error {
	var text string
	if unmarshal(&text) == nil {
		n.scalar = &text
		return nil
	}
	var items []ignored
	if unmarshal(&items) == nil {
		n.list = []Node{}
		return unmarshal(&n.list)
	}
	return unmarshal(&n.mapping)
}

func (n Node) empty() bool { return n.scalar == nil && n.list == nil && n.mapping == nil }

type ignored struct{}

func (*ignored) UnmarshalYAML(func(any) error) error { return nil }

// Decode sets the settings of cfg that the node mentions. No error repeats a value, which may be a secret.
func Decode[T any](p *Problems, n Node, cfg *T) { n.decode(p, "", reflect.ValueOf(cfg).Elem(), true) }

// decode stores 0 as Zero where it is a setting, and not an element of one.
func (n Node) decode(p *Problems, path string, v reflect.Value, setting bool) {
	_, parses := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := v.Kind(); {
	case n.empty():
		// A bare "tls:" may mean on or off, and the wrong guess would send in the clear.
		p.Check(kind != reflect.Pointer || v.Type().Elem().Kind() != reflect.Struct, path, "has no value; write {} for its defaults, or remove it")
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		n.decode(p, path, v.Elem(), setting)
	case n.scalar != nil && (parses || kind != reflect.Struct && kind != reflect.Map):
		text, err := expand(*n.scalar)
		if err == nil {
			err = parse(text, v)
		}
		if err != nil {
			p.Add(path, err.Error())
		} else if setting && v.CanInt() && v.Int() == 0 {
			v.SetInt(Zero)
		}
	case n.list != nil && kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), len(n.list), len(n.list)))
		for i, item := range n.list {
			item.decode(p, path, v.Index(i), false)
		}
	case n.mapping != nil && kind == reflect.Map:
		n.decodeMap(p, path, v)
	case n.mapping != nil && kind == reflect.Struct && !parses:
		n.decodeStruct(p, path, v)
	case kind == reflect.Map:
		p.Add(path, "write it as key: value pairs")
	case kind == reflect.Struct && !parses:
		p.Add(cmp.Or(path, "the file"), "write it as key: value pairs; "+listKeys(v.Type()))
	case kind == reflect.Slice:
		p.Add(path, "write it as a list, such as [a, b]")
	default:
		p.Add(path, "write a single value; one that starts with { or [ needs quotes")
	}
}

func (n Node) decodeMap(p *Problems, path string, v reflect.Value) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, name := range slices.Sorted(maps.Keys(n.mapping)) {
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		entry := n.mapping[name]
		if entry.empty() && isSection(value.Type()) {
			entry.mapping = map[string]Node{} // a bare name has the defaults
		}
		p.Check(!entry.empty(), join(path, name), "has no value")
		Node{scalar: &name}.decode(p, join(path, name), key, false)
		entry.decode(p, join(path, name), value, false)
		v.SetMapIndex(key, value)
	}
}

func (n Node) decodeStruct(p *Problems, path string, v reflect.Value) {
	settings, seen := fields(v.Type()), map[int]bool{}
	for _, name := range slices.Sorted(maps.Keys(n.mapping)) {
		i := slices.IndexFunc(settings, func(f field) bool { return strings.EqualFold(f.key, name) })
		switch {
		case i < 0 && n.mapping[name].empty() && holdsSecret(v.Type()):
			// Between { and }, what follows a comma in a password is read as a key.
			p.Add(path, "has an unknown key with no value; put a space after each colon, and quotes around a value with a comma")
		case i < 0:
			advice := listKeys(v.Type())
			if sections := sectionsWith(v.Type(), path, name); len(sections) > 0 {
				advice = "it belongs under " + strings.Join(sections, " or ")
			}
			// A password typed without its colon's space ends up in the key.
			name, _, _ = strings.Cut(name, ":")
			p.Add(join(path, strings.Trim(strconv.Quote(name), `"`)), "unknown key; "+advice)
		case seen[i]:
			p.Add(join(path, settings[i].key), "is given twice")
		default:
			seen[i] = true
			n.mapping[name].decode(p, join(path, settings[i].key), v.FieldByIndex(settings[i].index), true)
		}
	}
}

func listKeys(section reflect.Type) string {
	var keys []string
	for _, f := range fields(section) {
		keys = append(keys, f.key)
	}
	return "the keys here are " + strings.Join(keys, ", ")
}

// sectionsWith returns the paths of the sections that have a key, from the one at path down.
func sectionsWith(section reflect.Type, path, key string) (paths []string) {
	if section.Kind() == reflect.Pointer {
		section = section.Elem()
	}
	for _, f := range fields(section) {
		if strings.EqualFold(f.key, key) {
			paths = append(paths, path)
		}
		if inner := section.FieldByIndex(f.index).Type; isSection(inner) {
			paths = append(paths, sectionsWith(inner, join(path, f.key), key)...)
		}
	}
	return paths
}

func holdsSecret(t reflect.Type) bool {
	return slices.ContainsFunc(fields(t), func(f field) bool {
		return t.FieldByIndex(f.index).Type.Implements(reflect.TypeFor[interface{ Reveal() string }]())
	})
}

var variable = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// expand replaces each ${VAR}, and each ${VAR:-default} as a shell does: the default stands for a variable that is
// unset or empty. $${VAR} stands for itself, less one dollar sign. No error repeats a default, which may be a secret.
func expand(text string) (expanded string, err error) {
	return variable.ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		name, fallback, hasFallback := strings.Cut(match[2:len(match)-1], ":-")
		value, set := os.LookupEnv(name)
		switch cut := strings.IndexAny(name, ":-=?"); {
		case strings.Contains(fallback, "${"):
			err = errors.New("a default cannot name another variable")
		case hasFallback:
			return cmp.Or(value, fallback)
		case !set && cut >= 0:
			err = fmt.Errorf("the environment variable whose name starts with %q is not set; to give a default, write ${VAR:-default}", name[:cut+1])
		case !set:
			err = fmt.Errorf("the environment variable %q is not set", name)
		}
		return value
	}), err
}

func parse(text string, v reflect.Value) error {
	if u, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return u.UnmarshalText([]byte(text))
	}
	switch trimmed := strings.TrimSpace(text); {
	case v.Kind() == reflect.String:
		v.SetString(trimmed)
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := ParseDuration(trimmed)
		if err != nil {
			return err
		}
		v.SetInt(int64(d))
	case v.CanInt():
		n, err := ParseInt(trimmed, v.Type().Bits())
		if err != nil {
			return err
		}
		v.SetInt(n)
	case v.Kind() == reflect.Bool:
		truth, ok := truths[strings.ToLower(trimmed)]
		if !ok {
			return errors.New("write true or false")
		}
		v.SetBool(truth)
	case v.Kind() == reflect.Slice:
		// A list that comes from one environment variable has commas.
		for item := range strings.SplitSeq(trimmed, ",") {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			if err := parse(item, v.Index(v.Len()-1)); err != nil {
				return err
			}
		}
	default:
		return errors.New("can be set only in code")
	}
	return nil
}

var truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
