package jsonschema

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/troupe-go/troupe/serde/internal/bom"
	"github.com/troupe-go/troupe/serde/internal/conceal"
	"github.com/troupe-go/troupe/serde/registry"
)

// origin is the base of a schema that has no $id.
const origin = "registry:///"

var knownDraft = regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?$`)

type validator struct{ schema *jsonschema.Schema }

func compile(schema registry.Schema) (validator, error) {
	b := bundle{jsonschema.NewCompiler(), map[string]bool{}}
	b.DefaultDraft(jsonschema.Draft7) // as the registry assumes
	b.UseLoader(noLoader{})
	if err := b.add(&url.URL{Scheme: "registry", Path: "/"}, schema); err != nil {
		return validator{}, err
	}
	compiled, err := b.Compile(origin)
	return validator{compiled}, err
}

// noLoader keeps a schema, which anyone may have registered, from reading files or URLs.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("it is not among the schema's references")
}

// bundle puts each reference at the URL that its $ref resolves to.
type bundle struct {
	*jsonschema.Compiler
	added map[string]bool
}

func (b bundle) add(at *url.URL, schema registry.Schema) error {
	at.Fragment = ""
	if b.added[at.String()] {
		return nil
	}
	b.added[at.String()] = true
	document, err := parse(schema.Text)
	if err != nil {
		return err
	}
	if object, ok := document.(map[string]any); ok && !knownDraft.MatchString(keyword(object, "$schema")) {
		delete(object, "$schema") // the registry takes it for draft 7
	}
	if err := b.AddResource(at.String(), document); err != nil {
		return err
	}
	base, err := at.Parse(keyword(document, "$id"))
	if err != nil {
		return err
	}
	for _, ref := range schema.References {
		target, err := base.Parse(ref.Name)
		if err == nil {
			err = b.add(target, ref.Schema)
		}
		if err != nil {
			return fmt.Errorf("the reference %q: %w", ref.Name, err)
		}
	}
	return nil
}

func parse(text string) (any, error) {
	return jsonschema.UnmarshalJSON(strings.NewReader(bom.Trim(text)))
}

func keyword(document any, name string) string {
	object, _ := document.(map[string]any)
	value, _ := object[name].(string)
	return value
}

// check names the broken rule by its place in the schema. The place in the value
// would give away the keys of a map.
func (v validator) check(text []byte) (err error) {
	// The library panics on a number that math/big refuses, such as 1e9999999.
	defer func() {
		if recover() != nil {
			err = errors.New("the value cannot be validated; it may have a number whose exponent is too large")
		}
	}()
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err == nil {
		err = v.schema.Validate(value)
	}
	if err == nil {
		return nil
	}
	broken, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return conceal.Errorf(err, "the value cannot be validated (%T)", err)
	}
	for len(broken.Causes) > 0 {
		broken = broken.Causes[0]
	}
	rule := append([]string{strings.TrimPrefix(broken.SchemaURL, origin)}, broken.ErrorKind.KeywordPath()...)
	return conceal.Errorf(err, "the value breaks the schema's rule %q", strings.Join(rule, "/"))
}
