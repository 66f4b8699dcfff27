package check

import (
	"cmp"

	"github.com/troupe-go/troupe/internal/envelope"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/sasl"
)

// Protection parses dead_letter_payload, dead_letter_key_id and dead_letter_keys.
func Protection(p *schema.Problems, payload kafka.Payload, keyID string, secrets map[string]sasl.Secret) envelope.Protection {
	p.Check(len(secrets) == 0 || keyID != "" || payload != "", "failure.dead_letter_key_id",
		"must say which of dead_letter_keys encrypts; to use them only for reading, set dead_letter_payload")
	if keyID != "" {
		payload = cmp.Or(payload, kafka.Encrypted)
	}
	payload = cmp.Or(payload, kafka.Raw)
	schema.OneOf(p, "failure.dead_letter_payload", &payload, kafka.Raw, kafka.Redacted, kafka.Encrypted)
	keys, err := envelope.ParseKeys(secrets)
	switch {
	case err != nil:
		p.Add("failure.dead_letter_keys", err.Error())
	case payload == kafka.Encrypted:
		p.Check(keys[keyID] != nil, "failure.dead_letter_key_id", "must be the id of one of dead_letter_keys")
	default:
		p.Check(keyID == "", "failure.dead_letter_key_id", "has no effect unless dead_letter_payload is encrypted; remove one of them")
	}
	return envelope.Protection{Payload: payload, KeyID: keyID, Keys: keys}
}
