package security_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

func TestPasswordsAreTakenAndWrongOnesAreTerminal(t *testing.T) {
	t.Parallel()
	r := withSASL(t)
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "scram-sha-512"} {
		m := reads(r, secured(r, trusting(t), login(mechanism, "alice", password)))
		rig.Equal(t, "the mechanism", rig.Events[telemetry.Authenticated](m)[0].Mechanism, strings.ToUpper(mechanism))
		rig.Is(t, refused(r, secured(r, trusting(t), login(mechanism, "alice", "wrong-"+mark)), "credentials were rejected"), troupe.ErrCredentials)
	}
}

func TestAPortThatWantsOtherSASLListsItsMechanisms(t *testing.T) {
	t.Parallel()
	r := withSASL(t)
	_ = refused(r, secured(r, trusting(t), nil), "expects SASL", "SCRAM-SHA-512", "sasl.mechanism")
	_ = refused(r, secured(r, trusting(t), bearer(troupe.OAuthConfig{Token: troupe.NewSecret(mark)})), "expects SASL", "SCRAM-SHA-512")
}

func TestARotationIsReportedAndRetriedUntilTheFileIsRight(t *testing.T) {
	t.Parallel()
	r := withSASL(t, kfake.Superuser("PLAIN", "bob", "bob-"+mark), kfake.BrokerConfigs(map[string]string{"connections.max.reauth.ms": "300"}))
	path := file(t, "alice\n"+password+"\n")
	m, sink := start(r, secured(r, trusting(t), &troupe.SASLConfig{Mechanism: "PLAIN", CredentialsFile: path}))
	sink.Exactly(t, 2, 10)

	write(t, path, "bob\nbob-"+mark+"\n")
	awaitRenewals(t, &m.Events, renewals(m.Events.All())+8)
	rig.Equal(t, "failures while the user changed", rig.Events[telemetry.ConnectionFailed](m), nil)

	write(t, path, "bob\n")
	m.AwaitFailure("two lines")
	write(t, path, "bob\nstale-"+mark+"\n")
	m.AwaitFailure("authenticating with PLAIN")
	write(t, path, "alice\n"+password+"\n")
	r.Feed(10)
	sink.Exactly(t, 2, 20)
	m.Close()
}

func TestALaterRejectionIsNotTerminal(t *testing.T) {
	t.Parallel()
	var revoked atomic.Bool
	r := judgedBy(t, "PLAIN", func(message []byte, resp *kmsg.SASLAuthenticateResponse) {
		if resp.SessionLifetimeMillis = 200; revoked.Load() {
			deny(resp, "no such login: "+string(message))
		}
	})
	m, sink := start(r, secured(r, trusting(t), login("PLAIN", "alice", password)))
	sink.Exactly(t, 2, 10)
	revoked.Store(true)
	rig.Is(t, m.AwaitFailure("no such login").Err, troupe.ErrCredentials)
	rig.Await[telemetry.ConnectionFailed](m, 6)
	revoked.Store(false)
	r.Feed(10)
	sink.Exactly(t, 2, 20)
	m.Close()
}

func TestAProviderThatIsDownAtTheStartIsWaitedFor(t *testing.T) {
	t.Parallel()
	r := withSASL(t)
	var calls atomic.Int32
	m := reads(r, secured(r, trusting(t), &troupe.SASLConfig{Mechanism: "SCRAM-SHA-256", Provider: func(context.Context) (troupe.Credentials, error) {
		if calls.Add(1) <= 2 {
			return troupe.Credentials{}, errors.New("the vault is sealed")
		}
		return troupe.Credentials{Username: "alice", Password: troupe.NewSecret(password)}, nil
	}}))
	m.AwaitFailure("the vault is sealed")
}

func TestScramEscapesTheNameAndRefusesAWrongSignature(t *testing.T) {
	t.Parallel()
	var names rig.Log[string]
	r := judgedBy(t, "SCRAM-SHA-256", func(message []byte, resp *kmsg.SASLAuthenticateResponse) {
		if first, ok := bytes.CutPrefix(message, []byte("n,,n=")); ok {
			name, nonce, _ := strings.Cut(string(first), ",r=")
			names.Add(name)
			resp.SASLAuthBytes = []byte("r=" + nonce + "more,s=c2FsdA==,i=4096")
		} else {
			resp.SASLAuthBytes = []byte("v=" + base64.StdEncoding.EncodeToString(make([]byte, 32)))
		}
	})
	_ = refused(r, secured(r, trusting(t), login("SCRAM-SHA-256", "a,b=c", password)), "signature is wrong")
	rig.Equal(t, "the name", names.All()[0], "a=2Cb=3Dc")
}

func TestACredentialsFileIsReadHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	r := withSASL(t)
	clean := "alice\n" + password
	for _, text := range []string{
		clean, clean + "\n\n \n", "\n" + clean, "alice \r\n" + password + "\r\n\r\n", "\ufeff" + clean, "alice\r" + password + "\r",
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
	} {
		reads(r, secured(r, trusting(t), &troupe.SASLConfig{Mechanism: "PLAIN", CredentialsFile: file(t, text)}))
	}
}

func TestAClientProducesAndLendsItsSecuredConnections(t *testing.T) {
	t.Parallel()
	r := withSASL(t)
	_, err := troupe.Connect(t.Context(), secured(r, trusting(t), login("SCRAM-SHA-256", "alice", "wrong-"+mark)))
	rig.Is(t, err, troupe.ErrCredentials)

	client, err := troupe.Connect(t.Context(), secured(r, trusting(t), login("SCRAM-SHA-256", "alice", password)))
	rig.Is(t, err, nil)
	defer func() { rig.Is(t, client.Close(t.Context()), nil) }()
	cfg := secured(r, nil, nil)
	cfg.Client = client
	reads(r, cfg)
	sent, err := client.Send(t.Context(), troupe.To(r.Topic).Partition(0), troupe.Message{}).Wait(t.Context())
	rig.Is(t, err, nil)
	rig.Equal(t, "the offset", sent.Offset, 10)
}
