package troupe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/kafka"
)

// FailureConfig says what becomes of a record that keeps failing.
type FailureConfig struct {
	// Attempts is how many calls it gets, Backoff apart, before Then applies.
	Attempts int     `yaml:"attempts,omitempty"`
	Backoff  Backoff `yaml:"backoff,omitempty"`
	// RetryDelays gives it Attempts more after each delay, before Then applies. It
	// waits in a retry topic while its partition goes on, so order is given up.
	RetryDelays []time.Duration `yaml:"retry_delays,omitempty"`
	Then        Action          `yaml:"then,omitempty"`
	// OnDecode applies in place of Then to a record that is [Undecodable].
	OnDecode Action `yaml:"on_decode,omitempty"`

	// DeadLetterTopic is the group's name and ".troupe.dlq", by default.
	DeadLetterTopic string `yaml:"dead_letter_topic,omitempty"`
	// DeadLetterSink, if set, takes dead letters in place of a topic. It must
	// return nil only once the entry is safe. Partitions call it concurrently.
	DeadLetterSink func(ctx context.Context, e DeadLetterEntry) error `yaml:"-"`
	// DeadLetterPayload is Encrypted if DeadLetterKeyID is set, and otherwise Raw by default.
	DeadLetterPayload Payload `yaml:"dead_letter_payload,omitempty"`
	// DeadLetterKeys holds keys of 32 bytes, in base64, by their ids. All of them
	// decrypt, and that of DeadLetterKeyID encrypts.
	DeadLetterKeys  map[string]Secret `yaml:"dead_letter_keys,omitempty"`
	DeadLetterKeyID string            `yaml:"dead_letter_key_id,omitempty"`
}

type (
	// DeadLetterEntry is the original Record with its Group, Stage, Error and
	// Attempts. Its ID method gives a key that a redelivery shares.
	DeadLetterEntry = kafka.DeadLetterEntry
	// Payload says how an entry keeps the record's key, value and headers, and the error's text.
	Payload = kafka.Payload
)

const (
	// Raw keeps them as they are.
	Raw = kafka.Raw
	// Redacted leaves them out of a dead letter, which then cannot be replayed.
	Redacted = kafka.Redacted
	// Encrypted seals them with AES-256-GCM, in retry topics too.
	Encrypted = kafka.Encrypted
)

const maxRetryDelays = 16

func deadLetters(a Action) bool { return a == DeadLetter || a == DeadLetterAndStop }

func (s *settings) checkFailure(p *schema.Problems) {
	f := &s.Failure
	p.Check(f.Attempts >= 1, "failure.attempts", "must be at least 1")
	actions := []Action{Hold, Stop, Skip, DeadLetter, DeadLetterAndStop}
	schema.OneOf(p, "failure.then", &f.Then, actions...)
	if f.OnDecode = cmp.Or(f.OnDecode, f.Then); f.OnDecode != f.Then {
		schema.OneOf(p, "failure.on_decode", &f.OnDecode, actions...)
	}
	f.RetryDelays = slices.Clone(f.RetryDelays)
	p.Check(len(f.RetryDelays) <= maxRetryDelays, "failure.retry_delays", fmt.Sprintf("may have %d delays at most", maxRetryDelays))
	for _, delay := range f.RetryDelays {
		checkMillis(p, "failure.retry_delays", delay)
	}
	if f.DeadLetterTopic != "" {
		p.Check(f.DeadLetterSink == nil, "failure.dead_letter_topic", "has no effect with a DeadLetterSink; remove one of them")
		if err := kafka.CheckTopic(f.DeadLetterTopic); err != nil {
			p.Add("failure.dead_letter_topic", err.Error())
		}
	} else if s.Group != "" && f.DeadLetterSink == nil {
		f.DeadLetterTopic = envelope.DeadLetterTopic(s.Group)
	}
	s.checkPayload(p)
}

func (s *settings) checkPayload(p *schema.Problems) {
	f, fallback := &s.Failure, Raw
	if f.DeadLetterKeyID != "" {
		fallback = Encrypted
	}
	p.Check(len(f.DeadLetterKeys) == 0 || f.DeadLetterKeyID != "" || f.DeadLetterPayload != "", "failure.dead_letter_key_id",
		"must say which of dead_letter_keys encrypts; to use them only for reading, set dead_letter_payload")
	f.DeadLetterPayload = cmp.Or(f.DeadLetterPayload, fallback)
	schema.OneOf(p, "failure.dead_letter_payload", &f.DeadLetterPayload, Raw, Redacted, Encrypted)
	keys, err := envelope.ParseKeys(f.DeadLetterKeys)
	switch {
	case err != nil:
		p.Add("failure.dead_letter_keys", err.Error())
	case f.DeadLetterPayload == Encrypted:
		p.Check(keys[f.DeadLetterKeyID] != nil, "failure.dead_letter_key_id", "must be the id of one of dead_letter_keys")
	default:
		p.Check(f.DeadLetterKeyID == "", "failure.dead_letter_key_id", "has no effect unless dead_letter_payload is encrypted; remove one of them")
	}
	s.protection = envelope.Protection{Payload: f.DeadLetterPayload, KeyID: f.DeadLetterKeyID, Keys: keys}
}

// checkAside checks what only a consumer needs of the failure section.
func (s *settings) checkAside(p *schema.Problems) {
	f := &s.Failure
	p.Check(s.Group != "" || len(f.RetryDelays) == 0, "failure.retry_delays", "needs group, which names the retry topics and keeps their offsets")
	if deadLetters(f.Then) || deadLetters(f.OnDecode) {
		p.Check(f.DeadLetterTopic != "" || f.DeadLetterSink != nil, "failure.dead_letter_topic", "is required when there is no group to name it after")
		_, assigned := s.Assign[f.DeadLetterTopic]
		p.Check(!assigned && !slices.Contains(s.Topics, f.DeadLetterTopic), "failure.dead_letter_topic", "is among the topics that are read; choose another")
	}
}
