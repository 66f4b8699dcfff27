package security_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	franzaws "github.com/twmb/franz-go/pkg/sasl/aws"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/sasl/awsmsk"
)

const (
	mskHost      = "b-1.demo.abc123.c2.kafka.eu-west-1.test"
	accessKeyID  = "AKIDEXAMPLE"
	secretKey    = "key/" + mark
	sessionToken = "session " + mark + "+/="
)

// verifySignature checks a payload by Signature Version 4, with no code of the AWS SDK's.
func verifySignature(payload map[string]string) error {
	stamp := payload["x-amz-date"]
	if signed, err := time.Parse("20060102T150405Z", stamp); err != nil || time.Since(signed).Abs() > 5*time.Minute {
		return fmt.Errorf("signed at %q", stamp)
	}
	scope := stamp[:8] + "/eu-west-1/kafka-cluster/aws4_request"
	for key, want := range map[string]string{
		"version": "2020_10_22", "action": "kafka-cluster:Connect", "x-amz-algorithm": "AWS4-HMAC-SHA256",
		"x-amz-credential": accessKeyID + "/" + scope, "x-amz-signedheaders": "host", "x-amz-expires": "900",
	} {
		if payload[key] != want {
			return fmt.Errorf("%s is %q", key, payload[key])
		}
	}
	var query []string
	for _, name := range []string{"Action", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-Security-Token", "X-Amz-SignedHeaders"} {
		if value, ok := payload[strings.ToLower(name)]; ok {
			query = append(query, name+"="+strings.ReplaceAll(url.QueryEscape(value), "+", "%20"))
		}
	}
	canonical := fmt.Sprintf("GET\n/\n%s\nhost:%s\n\nhost\n%x", strings.Join(query, "&"), payload["host"], sha256.Sum256(nil))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, scope, sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + secretKey)
	for _, part := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	if hex.EncodeToString(key) != payload["x-amz-signature"] {
		return fmt.Errorf("access denied to the token %s", payload["x-amz-security-token"])
	}
	return nil
}

func mskStandIn(t *testing.T, accepted *rig.Log[map[string]string]) *rig.Rig {
	return judgedBy(t, "AWS_MSK_IAM", func(message []byte, resp *kmsg.SASLAuthenticateResponse) {
		var payload map[string]string
		err := json.Unmarshal(message, &payload)
		if err == nil {
			err = verifySignature(payload)
		}
		if err != nil {
			deny(resp, err.Error())
			return
		}
		accepted.Add(payload)
		resp.SASLAuthBytes, resp.SessionLifetimeMillis = []byte(`{"version":"2020_10_22","request-id":"1"}`), 300
	}, mskHost)
}

func iam(r *rig.Rig, aws troupe.AWSConfig) troupe.Config {
	return secured(r, trusting(r.T), &troupe.SASLConfig{Mechanism: "aws_msk_iam", AWS: aws})
}

func TestTheStandInAcceptsAnotherClientsSignature(t *testing.T) {
	t.Setenv("AWS_REGION", "eu-west-1")
	var accepted rig.Log[map[string]string]
	r := mskStandIn(t, &accepted)
	peer := r.Client(kgo.SASL(franzaws.Auth{AccessKey: accessKeyID, SecretKey: secretKey, SessionToken: sessionToken}.AsManagedStreamingIAMMechanism()))
	rig.Is(t, peer.Ping(t.Context()), nil)
	accepted.WaitLen(t, 1)
}

func TestMSKTakesTheSignatureFromEachSourceOfKeys(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", accessKeyID)
	t.Setenv("AWS_SECRET_ACCESS_KEY", secretKey)
	for name, c := range map[string]struct {
		aws   troupe.AWSConfig
		token string
	}{
		"values":      {troupe.AWSConfig{AccessKeyID: accessKeyID, SecretAccessKey: troupe.NewSecret(secretKey), SessionToken: troupe.NewSecret(sessionToken)}, sessionToken},
		"provider":    {troupe.AWSConfig{Provider: awsmsk.Provider(credentials.NewStaticCredentialsProvider(accessKeyID, secretKey, mark))}, mark},
		"environment": {},
	} {
		t.Run(name, func(t *testing.T) {
			var accepted rig.Log[map[string]string]
			r := mskStandIn(t, &accepted)
			c.aws.Region = "eu-west-1"
			m, sink := start(r, iam(r, c.aws))
			awaitRenewals(t, &m.Events, 2)
			r.Feed(10)
			sink.Exactly(t, 2, 20)
			m.Close()
			for _, payload := range accepted.WaitLen(t, 3) {
				rig.Equal(t, "the host and token", payload["host"]+payload["x-amz-security-token"], "127.0.0.1"+c.token)
			}
		})
	}
}

func TestMSKsRegionComesFromTheHostAndAWrongKeyIsTerminal(t *testing.T) {
	t.Parallel()
	var accepted rig.Log[map[string]string]
	r := mskStandIn(t, &accepted)
	keys := troupe.AWSConfig{AccessKeyID: accessKeyID, SecretAccessKey: troupe.NewSecret(secretKey), SessionToken: troupe.NewSecret(sessionToken)}
	_ = refused(r, iam(r, keys), "names no AWS region", "sasl.aws.region")

	cfg := iam(r, keys)
	cfg.Brokers, cfg.Dialer = []string{mskHost + ":9098"}, toFake(r, new(atomic.Int32))
	start(r, cfg)
	rig.Equal(t, "the signed host", accepted.WaitLen(t, 1)[0]["host"], mskHost)

	keys.Region, keys.SecretAccessKey = "eu-west-1", troupe.NewSecret("wrong-"+mark)
	rig.Is(t, refused(r, iam(r, keys), "access denied to the token [redacted]"), troupe.ErrCredentials)
}

func TestAnAWSProviderThatGivesNoKeysIsNamed(t *testing.T) {
	t.Parallel()
	r := mskStandIn(t, new(rig.Log[map[string]string]))
	_ = refused(r, iam(r, troupe.AWSConfig{Region: "eu-west-1", Provider: constant(troupe.AWSCredentials{})}), "is empty", "sasl.aws.Provider")
}
