package auth

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/xdg-go/scram"

	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/sasl"
)

// Starter begins one authentication with the broker on host.
type Starter = func(ctx context.Context, host string) (wire.Conversation, error)

// Builder checks a mechanism's settings, without using the network, and returns its Starter.
type Builder func(*schema.Problems, sasl.Config) Starter

type mechanism struct {
	// keys are the settings that it uses.
	keys []string
	// replayable means that whoever sees the exchange can pose as the client.
	replayable bool
	build      Builder
	// subpackage sets build, if the program imports it.
	subpackage string
}

var passwordKeys = []string{"username", "password", "credentials_file", "Provider"}

var mechanisms = map[string]*mechanism{
	sasl.Plain:       {keys: passwordKeys, replayable: true, build: buildPlain},
	sasl.ScramSHA256: {keys: passwordKeys, build: buildScram(scram.SHA256)},
	sasl.ScramSHA512: {keys: passwordKeys, build: buildScram(scram.SHA512)},
	sasl.OAuthBearer: {keys: []string{"oauth"}, replayable: true, build: buildOAuth},
	sasl.AWSMSKIAM:   {keys: []string{"aws"}, replayable: true, subpackage: "awsmsk"},
	sasl.GSSAPI:      {keys: []string{"kerberos"}, subpackage: "kerberos"},
}

// Link supplies a mechanism that lives in a subpackage, from that package's init.
func Link(name string, build Builder) { mechanisms[name].build = build }

// Build checks a config for connections that are encrypted or not. Its result is of use only if it adds no problem.
func Build(p *schema.Problems, c sasl.Config, encrypted bool) *wire.Mechanism {
	names := slices.Sorted(maps.Keys(mechanisms))
	m := mechanisms[strings.ToUpper(c.Mechanism)]
	if m == nil {
		p.Add("sasl.mechanism", "must be one of "+strings.Join(names, ", "))
		return nil
	}
	name := strings.ToUpper(c.Mechanism)
	for _, key := range setKeys(c) {
		p.Check(key == "mechanism" || key == "allow_plaintext" || slices.Contains(m.keys, key), "sasl."+key, "is not used by "+name+"; remove it, or change sasl.mechanism")
	}
	p.Check(encrypted || !m.replayable || c.AllowPlaintext, "tls",
		"is required with "+name+", which would otherwise show its credentials to the network; set tls ({} for the defaults), or sasl.allow_plaintext")
	if m.build == nil {
		p.Add("sasl.mechanism", fmt.Sprintf(`%s is not linked into this program; add import _ "github.com/troupe-go/troupe/sasl/%s"`, name, m.subpackage))
		return nil
	}
	return &wire.Mechanism{Name: name, Start: m.build(p, c)}
}

// setKeys lists the fields that are set, by their YAML keys if they have any.
func setKeys[T sasl.Config | sasl.OAuthConfig](settings T) (keys []string) {
	for field, value := range reflect.ValueOf(settings).Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if key == "-" {
			key = field.Name
		}
		if !value.IsZero() {
			keys = append(keys, key)
		}
	}
	return keys
}

// oneSource records a fault unless exactly one of the sources is among the keys.
func oneSource(p *schema.Problems, path string, keys []string, sources ...string) {
	chosen := slices.DeleteFunc(slices.Clone(sources), func(s string) bool { return !slices.Contains(keys, s) })
	if len(chosen) == 0 {
		p.Add(path+sources[0], "is required, or else one of "+strings.Join(sources[1:], ", "))
	} else if len(chosen) > 1 {
		p.Add(path+chosen[1], "cannot be combined with "+chosen[0])
	}
}

// fixed is the provider of a value from the config.
func fixed[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}

// unusable is the error for credentials that a provider gave, and that no broker could accept.
func unusable(problem, key string) error {
	return &kafka.SetupError{Problem: problem, Fix: "check " + key}
}
