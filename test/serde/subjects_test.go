package serde_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/anyjson"
	"github.com/troupe-go/troupe/serde/avro"
	"github.com/troupe-go/troupe/serde/jsonschema"
	"github.com/troupe-go/troupe/serde/registry"
)

func TestOneIDNamesASchemaInEachContext(t *testing.T) {
	f := newRegistry(t)
	show := anyjson.New(f.client)
	var value string
	for subject, symbol := range map[string]string{":.eu:a-value": "EU", ":.us:b-value": "US", ":.keys:a-key": "KEY", "c-value": "HOME"} {
		context := subject[:strings.LastIndex(subject, ":")+1]
		f.add(context+"kind", registry.Avro, `{"type":"enum","name":"Kind","symbols":["`+symbol+`"]}`)
		value = f.add(subject, registry.Avro, `["Kind"]`, sr.SchemaReference{Name: "Kind", Subject: "kind", Version: 1}) + "\x00\x00"
		rig.Equal(t, "the id in each context", value[4], 2)
	}
	for range 2 {
		for topic, want := range map[string]string{"a": `"EU"`, "b": `"US"`, "c": `"HOME"`, "copy": `"HOME"`} {
			rig.Equal(t, topic, string(must(serde.Decode(t.Context(), show, troupe.Record{Topic: topic, Value: []byte(value)}))), want)
		}
		r := troupe.Record{Topic: "a", Key: []byte(value), Value: []byte(value)}
		rig.Equal(t, "the key", string(must(serde.DecodeKey(t.Context(), show, r))), `"KEY"`)
	}
}

func TestAStrategyPutsASchemaAndItsReferencesInAContext(t *testing.T) {
	f := newRegistry(t)
	f.add("t-value", registry.Avro, `"int"`)
	f.add("t-value", registry.Avro, `"long"`)
	orders := avroOrders(f.client, registry.Options{Register: registry.IfSubjectMissing, Subject: func(to serde.Target, _ string) (string, error) {
		return ":.eu:" + to.Topic + "-value", nil
	}})
	r := troupe.Record{Topic: "t", Value: []byte(encode(t, orders, "t", sample()))}
	rig.Equal(t, "the order", must(serde.Decode(t.Context(), orders, r)), sample())
	rig.Equal(t, "the reference's subjects", []bool{f.SubjectExists(":.eu:shop.Money"), f.SubjectExists("shop.Money")}, []bool{true, false})
}

func TestASenderTakesAFixedIDOrTheLatestVersion(t *testing.T) {
	f := newRegistry(t)
	first, second := f.add("t-value", registry.JSON, `{"maximum":5}`), f.add("t-value", registry.JSON, `{"maximum":9}`)
	prepare := func(topic string, options registry.Options) (serde.EncoderFunc[int], error) {
		codec := must(jsonschema.New[int](f.client, registry.Schema{}, jsonschema.Options{Options: options, Validate: true}))
		return codec.Prepare(t.Context(), serde.Target{Topic: topic})
	}
	byID, latest := must(prepare("t", registry.Options{ID: 1})), must(prepare("t", registry.Options{Latest: true}))
	rig.Equal(t, "the values", []string{string(must(byID(5))), string(must(latest(9)))}, []string{first + "5", second + "9"})
	says(t, failure(byID(9)), "maximum")
	third := f.add("t-value", registry.JSON, `{"$schema":"http://json-schema.org/draft/7","maximum":3}`)
	latest = must(prepare("t", registry.Options{Latest: true}))
	rig.Equal(t, "a later sender's value", string(must(latest(1))), third+"1")
	says(t, failure(latest(4)), "maximum")

	f.add("avro-value", registry.Avro, `"int"`)
	says(t, failure(prepare("avro", registry.Options{Latest: true})), "its type is AVRO, and this encoder writes JSON")
	says(t, failure(prepare("none", registry.Options{Latest: true})), `the latest version of the subject "none-value"`)
	says(t, failure(prepare("t", registry.Options{ID: 99})), "schema 99: ")
	says(t, failure(prepare("t", registry.Options{ID: -1})), "out of the range")
	says(t, failure(prepare("t", registry.Options{ID: 1, Latest: true})), "not both")
	says(t, failure(prepare("t", registry.Options{Latest: true, Register: registry.Always})), "leave Register at Never")
	says(t, failure(prepare("t", registry.Options{})), "can only decode")
}

func TestIfSubjectMissingAsksWhetherTheSubjectExists(t *testing.T) {
	// The registry calls the subject unknown in every search, as Apicurio does, or until another sender has made it.
	for existing, misses := range map[string]int{`"int"`: 9, `"long"`: 1} {
		f := newRegistry(t)
		f.add("t-value", registry.Avro, existing)
		f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path != "/subjects/t-value" || misses == 0 {
				return false
			}
			misses--
			status(http.StatusNotFound, `{"error_code":40401}`)(w, r)
			return true
		})
		err := failure(longs(f.client, registry.Options{Register: registry.IfSubjectMissing}).Prepare(t.Context(), serde.Target{Topic: "t"}))
		if existing == `"long"` {
			rig.Is(t, err, nil)
		} else {
			says(t, err, "not one of its versions")
		}
		_, added := f.GetSchema("t-value", 2)
		rig.Equal(t, "a version was added", added, false)
	}
}

func TestAValueThatOnlySeemsToHaveAGUIDIsNotQuoted(t *testing.T) {
	for name, c := range map[string]struct {
		answer func(f *fakeRegistry, w http.ResponseWriter, r *http.Request)
		outage bool
	}{
		"unknown": {func(f *fakeRegistry, w http.ResponseWriter, r *http.Request) { f.Handler().ServeHTTP(w, r) }, false},
		"a registry without GUIDs": {func(f *fakeRegistry, w http.ResponseWriter, r *http.Request) {
			r.URL.Path = strings.Replace(r.URL.Path, "/guids/", "/nothing/", 1)
			f.Handler().ServeHTTP(w, r)
		}, false},
		"no registry": {func(_ *fakeRegistry, w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }, true},
		"echoed": {func(_ *fakeRegistry, w http.ResponseWriter, r *http.Request) {
			status(http.StatusInternalServerError, `{"error_code":50001,"message":"`+r.URL.Path+`"}`)(w, r)
		}, true},
		"hung up": {func(*fakeRegistry, http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, true},
	} {
		f := newRegistry(t)
		f.fail(func(w http.ResponseWriter, r *http.Request) { c.answer(f, w, r) })
		err := failure(decode(t, must(avro.New[string](f.client, registry.Schema{}, always)), "\x01xxxxxxxxxxxxxxxx"))
		says(t, err, "announces a schema's GUID")
		if strings.Contains(err.Error(), "78787878") || errors.Is(err, serde.ErrUnavailable) != c.outage {
			t.Errorf("%s: %v", name, err)
		}
	}
}
