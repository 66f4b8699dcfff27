package envelope_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/sasl"
)

func keysOf(t testing.TB, fill byte) envelope.Keys {
	keys, err := envelope.ParseKeys(map[string]sasl.Secret{"k1": sasl.NewSecret(base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{fill}, 32)))})
	rig.Is(t, err, nil)
	return keys
}

func deadLetter() envelope.Entry {
	return envelope.Entry{
		Record: kafka.Record{
			Topic: "orders", Partition: 3, Offset: 17, LeaderEpoch: kafka.NoEpoch, Timestamp: time.UnixMilli(1767225600000),
			Value:   []byte("v\x00\xff"),
			Headers: kafka.NewHeaders(kafka.Header{Key: "h", Value: []byte("1")}, kafka.Header{Key: "h"}),
		},
		Group: "billing", Stage: "handler", Error: "boom", Attempts: 3, FailedAt: time.UnixMilli(1767225601000), Payload: kafka.Raw,
	}
}

// The samples were written by the first release. They must never change.
func samples() map[string]envelope.Entry {
	retry, redacted, encrypted := deadLetter(), deadLetter(), deadLetter()
	retry.Retries, retry.Due, retry.Key = 1, time.UnixMilli(1767225611000), []byte{}
	redacted.Payload, redacted.Value, redacted.Headers, redacted.Error = kafka.Redacted, nil, kafka.Headers{}, ""
	encrypted.Payload, encrypted.KeyID = kafka.Encrypted, "k1"
	return map[string]envelope.Entry{"dead-letter": deadLetter(), "retry": retry, "redacted": redacted, "encrypted": encrypted}
}

func stored(t testing.TB, name string) []byte {
	text, err := os.ReadFile("testdata/v1-" + name + ".hex")
	rig.Is(t, err, nil)
	b, err := hex.DecodeString(strings.Join(strings.Fields(string(text)), ""))
	rig.Is(t, err, nil)
	return b
}

func TestStoredSamplesAreReadAndWrittenUnchanged(t *testing.T) {
	for name, want := range samples() {
		b := stored(t, name)
		e, err := envelope.Decode(b)
		rig.Is(t, err, nil)
		rig.Equal(t, name+", written again", envelope.Encode(e), b)
		e, err = keysOf(t, 7).Open(e)
		if name != "redacted" {
			rig.Is(t, err, nil)
		}
		rig.Equal(t, name, e, want)
		rig.Equal(t, "id", e.ID(), "billing/orders/3/17/1767225600000")
	}
}

func TestAnEntryThatIsCutOffOrPaddedOrOfALaterVersionIsRefused(t *testing.T) {
	b := stored(t, "retry")
	for n := range len(b) {
		_, err := envelope.Decode(b[:n])
		rig.Is(t, err, envelope.ErrMalformed)
	}
	_, err := envelope.Decode(append(b, 0))
	rig.Is(t, err, envelope.ErrMalformed)
	b[3] = 2
	_, err = envelope.Decode(b)
	_ = rig.ErrorAs[error](t, err, "version 2")
}

func TestASealedPayloadOpensOnlyWithItsKeyAndInItsOwnEntry(t *testing.T) {
	e, err := envelope.Decode(stored(t, "encrypted"))
	rig.Is(t, err, nil)
	_, err = envelope.Keys{}.Open(e)
	rig.Is(t, err, envelope.ErrNoKey)
	_, err = keysOf(t, 8).Open(e)
	rig.Is(t, err, envelope.ErrWrongKey)
	e.Offset++
	_, err = keysOf(t, 7).Open(e)
	rig.Is(t, err, envelope.ErrWrongKey)
}

func TestALongErrorIsCutBetweenCharacters(t *testing.T) {
	e := deadLetter()
	e.Error = strings.Repeat("€", 1<<20)
	e, err := envelope.Decode(envelope.Encode(e))
	rig.Is(t, err, nil)
	rig.Equal(t, "error", e.Error, strings.Repeat("€", 4096/3))
}

func TestEveryGroupAndTopicGetsLegalNamesOfItsOwn(t *testing.T) {
	long := strings.Repeat("x", 248)
	parts := []string{"a", "a b", "a-b", "a/b", "é", "a.troupe.b", "a.troupe", "troupe.b", "b", "b.retry.1", "dlq", "a.b", "a_b", long[:109] + "_", long + "1", long + "2"}
	seen := map[string]bool{}
	for _, group := range parts {
		names := []string{envelope.DeadLetterTopic(group)}
		for _, source := range parts {
			names = append(names, envelope.ReplayTopic(group, source), envelope.RetryTopic(group, source, 1), envelope.RetryTopic(group, source, 16))
		}
		for _, name := range slices.Clone(names) {
			names = append(names, envelope.Spellings(name)[1:]...)
		}
		for _, name := range names {
			if err := kafka.CheckTopic(name); err != nil || seen[name] || !envelope.Reserved(name) {
				t.Errorf("%q: %v; taken: %v", name, err, seen[name])
			}
			seen[name] = true
		}
	}
	rig.Equal(t, "stored names", []string{envelope.RetryTopic("billing", "orders", 2), envelope.ReplayTopic("billing", "orders"), envelope.DeadLetterTopic("a b")},
		[]string{"billing.troupe.orders.retry.2", "billing.troupe.orders.replay", "a-b-c8687a08aa5d6ed2.troupe.dlq"})
	rig.Equal(t, "spellings", envelope.Spellings(envelope.DeadLetterTopic("billing_eu")), []string{"billing_eu.troupe.dlq", "billing_eu.troupe.8fb525ac.dlq"})
}

func FuzzDecode(f *testing.F) {
	for name := range samples() {
		f.Add(stored(f, name))
	}
	keys := keysOf(f, 7)
	f.Fuzz(func(t *testing.T, b []byte) {
		var e envelope.Entry
		var err error
		rig.AllocatesAtMost(t, 4<<20+64*len(b), func() { e, err = envelope.Decode(b) })
		if errors.Is(err, envelope.ErrMalformed) {
			return
		}
		rig.Is(t, err, nil)
		if again, err := envelope.Decode(envelope.Encode(e)); err != nil || !reflect.DeepEqual(again, e) {
			t.Fatalf("%+v came back as %+v, %v", e, again, err)
		}
		e, _ = keys.Open(e)
		headers := 0
		for range e.Headers.All() {
			headers++
		}
		rig.Equal(t, "headers", headers, e.Headers.Len())
	})
}
