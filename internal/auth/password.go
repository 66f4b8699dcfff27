package auth

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/xdg-go/scram"

	"github.com/troupe-go/troupe/internal/keyfile"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/sasl"
)

// withPassword checks the source of a user name and password, and calls talk with what it gives each time.
func withPassword(p *schema.Problems, c sasl.Config, talk func(username, password string) (wire.Conversation, error)) Starter {
	oneSource(p, "sasl.", setKeys(c), "password", "credentials_file", "Provider")
	p.Check(c.Username != "" || c.Password.IsZero(), "sasl.username", "is required with password")
	p.Check(c.Username == "" || c.CredentialsFile == "" && c.Provider == nil, "sasl.username", "comes from credentials_file or Provider; remove it")
	provide := c.Provider
	if file := (keyfile.File{Key: "sasl.credentials_file", Path: c.CredentialsFile, Short: true}); file.Path != "" {
		_, err := readCredentials(file)
		keyfile.Report(p, err)
		provide = func(context.Context) (sasl.Credentials, error) { return readCredentials(file) }
	} else if provide == nil {
		provide = fixed(sasl.Credentials{Username: c.Username, Password: c.Password})
	}
	return func(ctx context.Context, _ string) (wire.Conversation, error) {
		creds, err := provide(ctx)
		if err != nil {
			return wire.Conversation{}, err
		}
		username, password := creds.Username, creds.Password.Reveal()
		if username == "" || password == "" || strings.ContainsRune(username+password, 0) {
			return wire.Conversation{}, unusable("the user name or the password is empty, or has a NUL in it", "the credentials under sasl")
		}
		conversation, err := talk(username, password)
		conversation.Secrets = []string{password}
		return conversation, err
	}
}

// readCredentials reads two lines that are not blank: the user name, then the password.
func readCredentials(file keyfile.File) (sasl.Credentials, error) {
	text, err := file.Text()
	if err != nil {
		return sasl.Credentials{}, err
	}
	if !utf8.Valid(text) || bytes.ContainsRune(text, 0) {
		return sasl.Credentials{}, file.Errorf("is not UTF-8 text; save it as UTF-8")
	}
	lines := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) != 2 {
		return sasl.Credentials{}, file.Errorf("must have two lines, the user name and then the password, but has %d", len(lines))
	}
	if lines[1] != strings.TrimSpace(lines[1]) {
		return sasl.Credentials{}, file.Errorf("has white space around the password; remove it, or use sasl.password if it is part of the password")
	}
	return sasl.Credentials{Username: strings.TrimSpace(lines[0]), Password: sasl.NewSecret(lines[1])}, nil
}

// buildPlain follows RFC 4616.
func buildPlain(p *schema.Problems, c sasl.Config) Starter {
	return withPassword(p, c, func(username, password string) (wire.Conversation, error) {
		return wire.Conversation{First: []byte("\x00" + username + "\x00" + password)}, nil
	})
}

// buildScram follows RFC 5802, except that Kafka does not normalise names and passwords.
func buildScram(hash scram.HashGeneratorFcn) Builder {
	return func(p *schema.Problems, c sasl.Config) Starter {
		return withPassword(p, c, func(username, password string) (wire.Conversation, error) {
			client, err := hash.NewClientUnprepped(username, password, "")
			if err != nil {
				return wire.Conversation{}, err
			}
			talk := client.NewConversation()
			first, err := talk.Step("")
			return wire.Conversation{First: []byte(first), Next: func(answer []byte) ([]byte, error) {
				if err := checkIterations(string(answer)); err != nil {
					return nil, err
				}
				switch next, err := talk.Step(string(answer)); {
				case err != nil && bytes.HasPrefix(answer, []byte("e=")):
					return nil, wire.Rejected("the broker refused the SCRAM proof", "check the credentials under sasl")
				case err != nil:
					return nil, errServerUnverified
				case talk.Done():
					return nil, nil
				default:
					return []byte(next), nil
				}
			}}, err
		})
	}
}

var errServerUnverified = &kafka.SetupError{
	Problem: "the server's SCRAM challenge or signature is wrong, so it has not proved that it knows the password",
	Fix:     "check that brokers names the right cluster",
}

// checkIterations bounds the hashing that a server can ask for, which nothing
// could interrupt. Kafka stores at most 16,384 iterations.
func checkIterations(serverFirst string) error {
	const maxDigits = 6
	for field := range strings.SplitSeq(serverFirst, ",") {
		if count, ok := strings.CutPrefix(field, "i="); ok && len(count) > maxDigits {
			return errors.New("the server asks for a million SCRAM iterations or more")
		}
	}
	return nil
}
