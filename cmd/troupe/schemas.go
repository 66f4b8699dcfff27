package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/serde"
	"github.com/troupe-go/troupe/serde/anyjson"
	"github.com/troupe-go/troupe/serde/registry"
)

// maxNotes bounds the lines about single records on standard error.
const maxNotes = 10

// schemas shows framed keys and values as JSON.
type schemas struct {
	*registry.Client
	output
	decoder     serde.Decoder[json.RawMessage]
	undecodable atomic.Int64
}

func openSchemas(urls string, s *session) (*schemas, error) {
	// Headers come from the environment, since they may hold a token.
	headers := http.Header{}
	for line := range strings.Lines(os.Getenv("TROUPE_REGISTRY_HEADERS")) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			headers.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		} else if strings.TrimSpace(line) != "" {
			return nil, usagef("TROUPE_REGISTRY_HEADERS: each line must be a name, a colon and a value")
		}
	}
	client, err := registry.New(registry.Config{
		URLs:     strings.Split(urls, ","),
		Username: os.Getenv("TROUPE_REGISTRY_USERNAME"),
		Password: troupe.NewSecret(os.Getenv("TROUPE_REGISTRY_PASSWORD")),
		Headers:  headers,
		Timeout:  s.app.RequestTimeout,
		Wait:     time.Hour, // the attempts bound a lookup
	})
	if err != nil {
		return nil, usagef("--registry: %w", err)
	}
	return &schemas{Client: client, output: s.output, decoder: anyjson.New(client)}, nil
}

// decode returns nil for what is to be shown as it is. Its error is a registry that cannot be asked.
func (s *schemas) decode(ctx context.Context, r troupe.Record, withKey bool) (key, value json.RawMessage, err error) {
	if withKey {
		// A plain key, such as a big-endian number, often starts as a framed one does. So it is no fault if it does not decode.
		key, err = serde.DecodeKey(ctx, s.decoder, r)
		if errors.Is(err, serde.ErrUnavailable) {
			return nil, nil, err
		} else if err != nil {
			key = nil
		}
	}
	value, err = serde.Decode(ctx, s.decoder, r)
	if err == nil || errors.Is(err, serde.ErrUnavailable) || ctx.Err() != nil {
		return key, value, err
	}
	if s.undecodable.Add(1) <= maxNotes {
		s.notef("%s-%d at offset %d is shown undecoded: %v", r.Topic, r.Partition, r.Offset, err)
	}
	return key, nil, nil
}

// shortfall is the error of a run that had to show values undecoded.
func (s *schemas) shortfall() error {
	if s == nil || s.undecodable.Load() == 0 {
		return nil
	}
	return exitError{fmt.Errorf("%s could not be decoded", counted(s.undecodable.Load(), "value")), exitPartial}
}
