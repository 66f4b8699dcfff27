// Package awsmsk lets a program authenticate to Amazon MSK with IAM. Import it:
//
//	import _ "github.com/troupe-go/troupe/sasl/awsmsk"
//
// Then turn on tls, and set sasl.mechanism to AWS_MSK_IAM. Credentials come from the AWS SDK's default chain, unless
// [sasl.AWSConfig] says otherwise. [Provider] adapts a credentials provider of the SDK.
package awsmsk

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/troupe-go/troupe/internal/auth"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/kafka"
	"github.com/troupe-go/troupe/sasl"
)

func init() { auth.Link(sasl.AWSMSKIAM, build) }

// Provider adapts a provider of the AWS SDK, such as one that assumes a role, to AWSConfig.Provider.
func Provider(from aws.CredentialsProvider) func(context.Context) (sasl.AWSCredentials, error) {
	return func(ctx context.Context) (sasl.AWSCredentials, error) {
		creds, err := from.Retrieve(ctx)
		return sasl.AWSCredentials{
			AccessKeyID:     creds.AccessKeyID,
			SecretAccessKey: sasl.NewSecret(creds.SecretAccessKey),
			SessionToken:    sasl.NewSecret(creds.SessionToken),
		}, err
	}
}

type signer struct {
	sasl.AWSConfig
	// sdk is loaded only if the settings leave the region or the credentials open.
	sdk func() (aws.Config, error)
}

func build(p *schema.Problems, c sasl.Config) auth.Starter {
	s := signer{AWSConfig: c.AWS}
	keys := s.AccessKeyID != "" || !s.SecretAccessKey.IsZero() || !s.SessionToken.IsZero()
	p.Check(!keys || s.AccessKeyID != "", "sasl.aws.access_key_id", "is required with secret_access_key or session_token")
	p.Check(!keys || !s.SecretAccessKey.IsZero(), "sasl.aws.secret_access_key", "is required with access_key_id or session_token")
	p.Check(!keys || s.Provider == nil, "sasl.aws.Provider", "cannot be combined with access_key_id")
	p.Check(s.Profile == "" || !keys && s.Provider == nil, "sasl.aws.profile", "cannot be combined with access_key_id or Provider")
	s.sdk = sync.OnceValues(func() (aws.Config, error) {
		cfg, err := config.LoadDefaultConfig(context.Background(), config.WithSharedConfigProfile(s.Profile))
		if err != nil {
			return cfg, &kafka.SetupError{Problem: "the AWS configuration cannot be loaded: " + err.Error(), Fix: "check sasl.aws.profile"}
		}
		return cfg, nil
	})
	return s.start
}

func (s signer) credentials(ctx context.Context) (sasl.AWSCredentials, error) {
	if s.Provider != nil {
		return s.Provider(ctx)
	}
	if s.AccessKeyID != "" {
		return sasl.AWSCredentials{AccessKeyID: s.AccessKeyID, SecretAccessKey: s.SecretAccessKey, SessionToken: s.SessionToken}, nil
	}
	cfg, err := s.sdk()
	if err != nil {
		return sasl.AWSCredentials{}, err
	}
	return Provider(cfg.Credentials)(ctx)
}

// regionOfHost matches b-1.name.id.c2.kafka.eu-west-1.amazonaws.com and its serverless kin.
var regionOfHost = regexp.MustCompile(`\.kafka(?:-serverless)?\.([a-z]+(?:-[a-z]+)+-[0-9]+)\.`)

func (s signer) region(host string) (string, error) {
	if s.Region != "" {
		return s.Region, nil
	}
	if match := regionOfHost.FindStringSubmatch(strings.ToLower(host)); match != nil {
		return match[1], nil
	}
	cfg, err := s.sdk()
	if err == nil && cfg.Region == "" {
		err = &kafka.SetupError{Problem: fmt.Sprintf("the host name %q names no AWS region", host), Fix: "set sasl.aws.region"}
	}
	return cfg.Region, err
}

// start presigns the action kafka-cluster:Connect with Signature Version 4, and sends the URL's parameters as JSON.
func (s signer) start(ctx context.Context, host string) (talk wire.Conversation, err error) {
	region, err := s.region(host)
	if err != nil {
		return talk, err
	}
	creds, err := s.credentials(ctx)
	if err != nil {
		return talk, err
	}
	if creds.AccessKeyID == "" || creds.SecretAccessKey.IsZero() {
		return talk, &kafka.SetupError{Problem: "the access key id or the secret access key is empty", Fix: "check sasl.aws.Provider"}
	}
	keys := aws.Credentials{AccessKeyID: creds.AccessKeyID, SecretAccessKey: creds.SecretAccessKey.Reveal(), SessionToken: creds.SessionToken.Reveal()}
	query := url.Values{"Action": {"kafka-cluster:Connect"}, "X-Amz-Expires": {"900"}}
	req := &http.Request{Method: http.MethodGet, Header: http.Header{}, URL: &url.URL{Scheme: "kafka", Host: host, Path: "/", RawQuery: query.Encode()}}
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, keys, req, fmt.Sprintf("%x", sha256.Sum256(nil)), "kafka-cluster", region, time.Now())
	if err != nil {
		return talk, err
	}
	_, rawQuery, _ := strings.Cut(signed, "?")
	query, err = url.ParseQuery(rawQuery)
	if err != nil {
		return talk, err
	}
	payload := map[string]string{"version": "2020_10_22", "host": host, "user-agent": "troupe"}
	for key := range query {
		payload[strings.ToLower(key)] = query.Get(key)
	}
	talk.Secrets = []string{keys.SecretAccessKey, keys.SessionToken, payload["x-amz-signature"]}
	talk.Next = func(answer []byte) ([]byte, error) {
		if len(answer) == 0 {
			return nil, errors.New("the broker did not confirm the signature")
		}
		return nil, nil
	}
	talk.First, err = json.Marshal(payload)
	return talk, err
}
