package auth

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/troupe-go/troupe/internal/keyfile"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/sasl"
)

// These are the grammar of RFC 7628, section 3.1.
var (
	extensionKey   = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[ -~\t\r\n]+$`)
	bearerToken    = regexp.MustCompile(`^[!-~]+$`)
)

const badToken = "is not a bearer token, which is printable ASCII with no spaces and no Bearer in front"

func buildOAuth(p *schema.Problems, c sasl.Config) Starter {
	o, keys := c.OAuth, setKeys(c.OAuth)
	oneSource(p, "sasl.oauth.", keys, "token_url", "token", "token_file", "Provider")
	for _, key := range []string{"client_id", "client_secret", "client_secret_post", "scopes", "audience", "ca_file", "HTTPClient"} {
		p.Check(o.TokenURL != "" || !slices.Contains(keys, key), "sasl.oauth."+key, "is used only with token_url")
	}
	if problem := checkExtensions(o.Extensions); problem != "" {
		p.Add("sasl.oauth.extensions", problem)
	}

	provide, rejected := o.Provider, func(sasl.Secret) {}
	switch file := (keyfile.File{Key: "sasl.oauth.token_file", Path: o.TokenFile, Short: true}); {
	case o.TokenURL != "":
		endpoint := newTokenEndpoint(p, o, c.AllowPlaintext)
		provide, rejected = endpoint.token, endpoint.forget
	case file.Path != "":
		_, err := readToken(file)
		keyfile.Report(p, err)
		provide = func(context.Context) (sasl.Token, error) { return readToken(file) }
	case !o.Token.IsZero():
		p.Check(bearerToken.MatchString(strings.TrimSpace(o.Token.Reveal())), "sasl.oauth.token", badToken)
		provide = fixed(sasl.Token{Value: o.Token})
	}
	return func(ctx context.Context, _ string) (wire.Conversation, error) {
		token, err := provide(ctx)
		if err != nil {
			return wire.Conversation{}, err
		}
		extensions := map[string]string{}
		maps.Copy(extensions, o.Extensions)
		maps.Copy(extensions, token.Extensions)
		return bearerConversation(strings.TrimSpace(token.Value.Reveal()), extensions, func() { rejected(token.Value) })
	}
}

func bearerConversation(token string, extensions map[string]string, rejected func()) (wire.Conversation, error) {
	if !bearerToken.MatchString(token) {
		return wire.Conversation{}, unusable("what the provider gave "+badToken, "sasl.oauth")
	}
	if problem := checkExtensions(extensions); problem != "" {
		return wire.Conversation{}, unusable("in the token's extensions, "+problem, "sasl.oauth.Provider")
	}
	message := []byte("n,,\x01auth=Bearer " + token + "\x01")
	for _, key := range slices.Sorted(maps.Keys(extensions)) {
		message = fmt.Appendf(message, "%s=%s\x01", key, extensions[key])
	}
	refused := false
	return wire.Conversation{
		First:    append(message, 1),
		Rejected: rejected,
		Secrets:  []string{token},
		Next: func(answer []byte) ([]byte, error) {
			switch {
			case refused:
				return nil, wire.Rejected("the broker refused the token", "check sasl.oauth")
			case len(answer) == 0:
				return nil, nil
			}
			// Any answer is a refusal. Once that is acknowledged, the broker fails the request with its reason.
			refused = true
			rejected()
			return []byte{1}, nil
		},
	}, nil
}

func checkExtensions(extensions map[string]string) (problem string) {
	for _, key := range slices.Sorted(maps.Keys(extensions)) {
		if !extensionKey.MatchString(key) || key == "auth" {
			return "a name must have only letters, and must not be auth"
		}
		if !extensionValue.MatchString(extensions[key]) {
			return key + " must have a value of printable ASCII"
		}
	}
	return ""
}

func readToken(file keyfile.File) (sasl.Token, error) {
	text, err := file.Text()
	if err != nil {
		return sasl.Token{}, err
	}
	token := strings.TrimSpace(string(text))
	if !bearerToken.MatchString(token) {
		return sasl.Token{}, file.Errorf("%s", badToken)
	}
	return sasl.Token{Value: sasl.NewSecret(token)}, nil
}
