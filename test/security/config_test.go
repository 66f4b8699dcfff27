package security_test

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.yaml.in/yaml/v3"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func load(t *testing.T, text string) (troupe.Config, error) {
	return troupe.LoadConfig(file(t, "brokers: [127.0.0.1:9092]\n"+text))
}

func TestContradictoryOrIncompleteSettingsAreRefused(t *testing.T) {
	t.Parallel()
	id := ca.Issue("alice")
	files := strings.NewReplacer(
		"CERT", file(t, id.Cert), "OTHERKEY", file(t, ca.Key), "KEY", file(t, id.Key), "PW", password,
		"ONELINE", file(t, "alice:"+password), "SPACED", file(t, "alice\n"+password+" \n"), "LATIN", file(t, "alice\n\xe9"+password),
		"HUGE", file(t, make([]byte, 5<<20)), "KRB", file(t, "[libdefaults]\n"), "CUT", file(t, "\x05\x02\x00\x00\x01\x00"+password),
		"LOCKED", file(t, pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte(password)})), "PASTED", fmt.Sprintf("%q", id.Key),
	)
	const tls = "tls: {}\n"
	for text, says := range map[string]string{
		"tls:":                   "tls: has no value",
		"tls: {cert_file: CERT}": "tls.key_file: is required",
		"tls: {key_file: KEY}":   "tls.cert_file: is required",
		"tls: {cert_file: CERT, key_file: OTHERKEY}":     "does not match",
		"tls: {cert_file: CERT, key_file: LOCKED}":       "is encrypted",
		"tls: {cert_file: CERT, key_file: PASTED}":       "cannot be read as a file",
		"tls: {ca_file: KEY}":                            "holds no PEM certificate",
		"tls: {ca_file: HUGE}":                           "4 MiB",
		"tls: {ca_file: absent.pem}":                     "no such file",
		"tls: {ca_file: CERT, insecure_skip_verify: on}": "tls.ca_file: has no effect",

		"sasl: {username: a, password: PW}":                                              "sasl.mechanism: must be one of",
		"sasl: {mechanism: PLAIN, username: a, password: PW}":                            "sasl.allow_plaintext",
		"sasl: {mechanism: OAUTHBEARER, oauth: {token: PW}}":                             "sasl.allow_plaintext",
		"sasl: {mechanism: AWS_MSK_IAM}":                                                 "sasl.allow_plaintext",
		tls + "sasl: {mechanism: PLAIN, username: a}":                                    "sasl.password: is required",
		tls + "sasl: {mechanism: PLAIN, password: PW}":                                   "sasl.username: is required",
		tls + "sasl: {mechanism: PLAIN, password: PW, credentials_file: KEY}":            "cannot be combined with password",
		tls + "sasl: {mechanism: PLAIN, credentials_file: ONELINE}":                      "two lines",
		tls + "sasl: {mechanism: PLAIN, credentials_file: SPACED}":                       "white space",
		tls + "sasl: {mechanism: PLAIN, credentials_file: LATIN}":                        "UTF-8",
		tls + "sasl: {mechanism: PLAIN, username: a, password: '[redacted]'}":            "printed config",
		tls + "sasl: {mechanism: PLAIN, username: a, password: *PW}":                     "put quotes",
		tls + "sasl: {mechanism: PLAIN, username: a, password: x,PW}":                    "quotes around",
		tls + "sasl: {mechanism: PLAIN, username: a, password:PW}":                       "space after",
		tls + "sasl: {mechanism: PLAIN, username: a, password: PW, aws: {region: here}}": "sasl.aws: is not used by PLAIN",

		tls + "sasl: {mechanism: OAUTHBEARER}":                                                    "sasl.oauth.token_url: is required",
		tls + "sasl: {mechanism: OAUTHBEARER, oauth: {token_file: PW}}":                           "sasl.oauth.token_file",
		tls + "sasl: {mechanism: PLAIN, credentials_file: /PW}":                                   "sasl.credentials_file",
		tls + "sasl: {mechanism: PLAIN, credentials_file: ./absent}":                              `"./absent" cannot be read`,
		tls + "sasl: {mechanism: OAUTHBEARER, oauth: {token: Bearer PW}}":                         "not a bearer token",
		tls + "sasl: {mechanism: OAUTHBEARER, oauth: {token: PW, client_id: a}}":                  "only with token_url",
		tls + "sasl: {mechanism: OAUTHBEARER, oauth: {token: PW, extensions: {auth: x}}}":         "must not be auth",
		tls + "sasl: {mechanism: OAUTHBEARER, oauth: {token: PW, extensions: {a: \"\\x01\"}}}":    "printable ASCII",
		tls + "sasl: {mechanism: OAUTHBEARER, oauth: {token_url: 'https://127.0.0.1'}}":           "client_secret: is required",
		tls + "sasl: {mechanism: OAUTHBEARER, oauth: {token_url: 'http://127.0.0.1'}}":            "use https",
		tls + "sasl: {mechanism: OAUTHBEARER, oauth: {token_url: 'https://a:PW@127.0.0.1'}}":      "no user name or password",
		tls + "sasl: {mechanism: AWS_MSK_IAM, aws: {access_key_id: a}}":                           "secret_access_key: is required",
		tls + "sasl: {mechanism: AWS_MSK_IAM, aws: {profile: a, secret_access_key: PW}}":          "profile: cannot be combined",
		"sasl: {mechanism: GSSAPI, kerberos: {keytab_file: CUT}}":                                 "principal: is required",
		"sasl: {mechanism: GSSAPI, kerberos: {config_file: KRB, keytab_file: CUT, principal: a}}": "is not a keytab",
		"sasl: {mechanism: GSSAPI, kerberos: {config_file: KRB, cache_file: CUT}}":                "run kinit",
		"sasl: {mechanism: GSSAPI, kerberos: {config_file: KRB, cache_file: 'KCM:0'}}":            "is not a file",
	} {
		t.Run(says, func(t *testing.T) {
			_, err := load(t, files.Replace(text))
			discreet(t, rig.ErrorAs[error](t, err, says).Error())
		})
	}
}

func TestPlaintextNeedsPermissionBeforeAnySocketOpens(t *testing.T) {
	t.Parallel()
	r := withSASL(t)
	var dials atomic.Int32
	cfg := secured(r, nil, login("PLAIN", "alice", password))
	cfg.Dialer = toFake(r, &dials)
	err := troupe.Run(t.Context(), cfg, new(rig.Sink).Handler())
	rig.Equal(t, "the key", rig.ErrorAs[*troupe.ConfigError](t, err).Key, "tls")
	rig.Equal(t, "dials", dials.Load(), 0)
	cfg.SASL.AllowPlaintext = true
	rig.Is(t, cfg.Validate(), nil)
}

func TestASecretArrivesExactlyAsTyped(t *testing.T) {
	t.Setenv("TROUPE_TEST_PASSWORD", " a: ${b} #c ")
	for typed, want := range map[string]string{
		"0123": "0123", "1.50": "1.50", "1e3": "1e3", "No": "No", "1_000": "1_000", "2026-01-02": "2026-01-02", "' a '": " a ",
		"a$b$$c": "a$b$$c", "$${HOME}": "${HOME}", "${TROUPE_TEST_PASSWORD}": " a: ${b} #c ",
	} {
		cfg, err := load(t, "sasl:\n  mechanism: SCRAM-SHA-256\n  username: a\n  password: "+typed+"\n")
		rig.Is(t, err, nil)
		rig.Equal(t, typed, cfg.SASL.Password.Reveal(), want)
	}
}

func TestAConfigFileConnectsHoweverItWasSaved(t *testing.T) {
	r := withSASL(t)
	t.Setenv("TROUPE_TEST_PASSWORD", password)
	for _, save := range []func(string) string{
		func(s string) string { return s },
		func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		func(s string) string { return "\ufeff" + s },
		func(s string) string { return s + "\n\n\n" },
		strings.NewReplacer("SCRAM-SHA", "Scram-sha").Replace,
	} {
		loaded, err := troupe.LoadConfig(file(t, save("brokers: [127.0.0.1:9092]\ntls:\n  ca_file: "+file(t, save(string(ca.Cert)))+
			"\nsasl:\n  mechanism: SCRAM-SHA-512\n  username: alice\n  password: ${TROUPE_TEST_PASSWORD}\n")))
		rig.Is(t, err, nil)
		reads(r, secured(r, loaded.TLS, loaded.SASL))
	}
}

func TestASecretPrintsAsRedacted(t *testing.T) {
	t.Parallel()
	secret := troupe.NewSecret(password)
	sasl := troupe.SASLConfig{
		Password: secret, OAuth: troupe.OAuthConfig{Token: secret, ClientSecret: secret},
		AWS: troupe.AWSConfig{SecretAccessKey: secret, SessionToken: secret},
	}
	var out bytes.Buffer
	logger := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(&out), zap.DebugLevel))
	printers := map[string]func(any){
		"fmt":  func(v any) { fmt.Fprintf(&out, "%v %+[1]v %#[1]v", v) },
		"JSON": func(v any) { _ = json.NewEncoder(&out).Encode(v) },
		"YAML": func(v any) { _ = yaml.NewEncoder(&out).Encode(v) },
		"zap":  func(v any) { logger.Debug("", zap.Any("v", v), zap.Reflect("v", v)) },
		"slog": func(v any) { slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v) },
	}
	values := []any{secret, &secret, sasl, &sasl, troupe.Credentials{Password: secret}, troupe.Token{Value: secret}, troupe.AWSCredentials{SessionToken: secret}}
	for name, show := range printers {
		for _, value := range values {
			if show(value); !strings.Contains(out.String(), "[redacted]") {
				t.Errorf("%s prints a %T as %s", name, value, &out)
			}
			discreet(t, out.String())
			out.Reset()
		}
	}
	// fmt calls no method on an unexported field, or for a verb that does not fit.
	for _, value := range append(values, troupe.Config{SASL: &sasl}, struct{ hidden troupe.SASLConfig }{sasl}, struct{ hidden *troupe.Secret }{&secret}) {
		for _, verb := range "vsqxdpwTz" {
			fmt.Fprintf(&out, "%"+string(verb), value)
		}
		for _, show := range printers {
			show(value)
		}
	}
	discreet(t, out.String())
}

// The other tests search their own logs. This one also sees what any library writes past the logger.
func TestNoSecretReachesStandardOutputOrError(t *testing.T) {
	t.Parallel()
	if os.Getenv("TROUPE_TEST_BROKERS") != "" {
		t.Skip("needs kfake")
	}
	output, err := exec.Command(os.Args[0], "-test.v", "-test.timeout=1m", "-test.run=Terminal$").CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("credentials were rejected")) {
		t.Fatalf("%v:\n%s", err, output)
	}
	discreet(t, string(output))
}
