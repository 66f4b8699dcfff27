package envelope

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/sasl"
)

const keyBytes = 32

var (
	// ErrNoKey means that an entry was encrypted with a key that is not configured.
	ErrNoKey = errors.New("the entry's key is not in failure.dead_letter_keys")
	// ErrWrongKey means that an entry does not decrypt.
	ErrWrongKey = errors.New("the entry was altered, or encrypted with another key of that id")
	// ErrRedacted means that an entry has no record to give.
	ErrRedacted = errors.New("the entry is redacted")
)

// Keys holds AES-256-GCM keys by their ids.
type Keys map[string]cipher.AEAD

// ParseKeys reads keys in base64.
func ParseKeys(secrets map[string]sasl.Secret) (Keys, error) {
	keys := Keys{}
	for id, secret := range secrets {
		if id == "" || len(id) > maxName {
			return nil, fmt.Errorf("a key's id must have 1 to %d bytes", maxName)
		}
		key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(secret.Reveal()))
		if err != nil || len(key) != keyBytes {
			return nil, fmt.Errorf("the key %q must be %d bytes in base64, as `openssl rand -base64 %[2]d` prints them", id, keyBytes)
		}
		block, err := aes.NewCipher(key)
		if err == nil {
			keys[id], err = cipher.NewGCMWithRandomNonce(block)
		}
		if err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// Open returns an entry with its contents, or unchanged with the reason why they cannot be had.
func (k Keys) Open(e Entry) (Entry, error) {
	switch {
	case e.Payload == kafka.Redacted:
		return e, ErrRedacted
	case e.Sealed == nil:
		return e, nil
	}
	plain, err := k.Decrypt(e.KeyID, e.Sealed, appendIdentity(nil, &e))
	if err != nil {
		return e, err
	}
	opened, r := e, reader{rest: plain}
	r.contents(&opened)
	if r.err != nil {
		return e, r.err
	}
	opened.Sealed = nil
	return opened, nil
}

// Decrypt opens what the key with this id has sealed, and bound to an identity.
func (k Keys) Decrypt(id string, sealed, identity []byte) ([]byte, error) {
	if k[id] == nil {
		return nil, fmt.Errorf("key %q: %w", id, ErrNoKey)
	}
	plain, err := k[id].Open(nil, nil, sealed, identity)
	if err != nil {
		return nil, fmt.Errorf("key %q: %w", id, ErrWrongKey)
	}
	return plain, nil
}

// Protection is how a consumer stores payloads.
type Protection struct {
	Payload kafka.Payload
	// KeyID is the one of Keys that encrypts.
	KeyID string
	Keys  Keys
}

// Apply returns an open entry as it is to be stored. A retry needs its record, so
// redaction takes only its error text.
func (p Protection) Apply(e Entry) Entry {
	e.Payload, e.KeyID = p.Payload, ""
	switch {
	case p.Payload == kafka.Encrypted:
		e.KeyID = p.KeyID
		e.Sealed = p.Keys[p.KeyID].Seal(nil, nil, appendContents(nil, &e), appendIdentity(nil, &e))
		return withoutContents(e, kafka.Encrypted)
	case p.Payload == kafka.Redacted && e.Due.IsZero():
		return withoutContents(e, kafka.Redacted)
	case p.Payload == kafka.Redacted:
		e.Payload, e.Error = kafka.Raw, ""
	}
	return e
}
