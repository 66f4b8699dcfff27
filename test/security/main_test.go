// Package security_test tests TLS and SASL through the public API.
package security_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/testpki"
	_ "github.com/troupe-go/troupe/sasl/awsmsk"
	_ "github.com/troupe-go/troupe/sasl/kerberos"
	"github.com/troupe-go/troupe/telemetry"
)

// Every secret in these tests has the mark in it.
const (
	mark     = "s3cr3t"
	password = "pw-" + mark
)

var ca = testpki.NewAuthority("ca")

func TestMain(m *testing.M) {
	// The AWS SDK must find nothing of the machine's, and ask no metadata service.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

func write[T string | []byte](t testing.TB, path string, content T) string {
	t.Helper()
	rig.Is(t, os.WriteFile(path+".new", []byte(content), 0o600), nil)
	rig.Is(t, os.Rename(path+".new", path), nil)
	return path
}

func file[T string | []byte](t testing.TB, content T) string {
	return write(t, filepath.Join(t.TempDir(), "file"), content)
}

func trusting(t testing.TB) *troupe.TLSConfig { return &troupe.TLSConfig{CAFile: file(t, ca.Cert)} }

func login(mechanism, username, password string) *troupe.SASLConfig {
	return &troupe.SASLConfig{Mechanism: mechanism, Username: username, Password: troupe.NewSecret(password)}
}

func discreet(t testing.TB, output string) {
	t.Helper()
	// Any PEM key has the second, and any unsigned JWT starts with the third.
	for _, secret := range []string{mark, "PRIVATE KEY-----", "eyJhbGciOiJub25lIn0"} {
		if at := strings.Index(output, secret); at >= 0 {
			t.Errorf("a secret is in the output: %s", output[max(0, at-200):min(len(output), at+50)])
		}
	}
}

type transcript struct{ rig.Log[string] }

func (l *transcript) Write(line []byte) (int, error) {
	l.Add(string(line))
	return len(line), nil
}

// secured returns the rig's config with these settings. Its log, at debug level, is searched for secrets.
func secured(r *rig.Rig, tls *troupe.TLSConfig, sasl *troupe.SASLConfig) troupe.Config {
	cfg, log := r.Config(), new(transcript)
	cfg.TLS, cfg.SASL = tls, sasl
	debug := zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(log), zap.DebugLevel)
	cfg.Logger = zap.New(zapcore.NewTee(debug, cfg.Logger.Core()))
	r.T.Cleanup(func() { discreet(r.T, strings.Join(log.All(), "")) })
	return cfg
}

// start runs a consumer whose events, snapshot and error are searched for secrets.
func start(r *rig.Rig, cfg troupe.Config) (m *rig.Member, sink *rig.Sink) {
	r.T.Cleanup(func() {
		if m != nil {
			snapshot, err := json.Marshal(m.Snapshot())
			rig.Is(r.T, err, nil)
			discreet(r.T, fmt.Sprintf("%s %+v %#[2]v %+v %#[3]v", snapshot, m.Events.All(), m.Wait()))
		}
	})
	sink = new(rig.Sink)
	return r.Start(cfg, sink.Handler()), sink
}

// reads fails the test unless a consumer gets the ten records of each partition, and stops cleanly.
func reads(r *rig.Rig, cfg troupe.Config) *rig.Member {
	r.T.Helper()
	cfg.Group = r.Name("group")
	m, sink := start(r, cfg)
	m.CatchUp()
	m.Close()
	sink.Exactly(r.T, r.Partitions, 10)
	return m
}

// refused fails the test unless a consumer ends with a SetupError that has the phrases.
func refused(r *rig.Rig, cfg troupe.Config, phrases ...string) error {
	r.T.Helper()
	m, _ := start(r, cfg)
	return rig.ErrorAs[*troupe.SetupError](r.T, m.Result(), phrases...)
}

func renewals(events []telemetry.Event) int {
	return len(slices.DeleteFunc(slices.Clone(events), func(e telemetry.Event) bool {
		session, ok := e.(telemetry.Authenticated)
		return !ok || !session.Renewed
	}))
}

func awaitRenewals(t testing.TB, events *rig.Log[telemetry.Event], n int) {
	t.Helper()
	events.Wait(t, "sessions to be renewed", func(all []telemetry.Event) bool { return renewals(all) >= n })
}

func constant[T any](value T) func(context.Context) (T, error) {
	return func(context.Context) (T, error) { return value, nil }
}
