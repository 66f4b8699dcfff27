package sasl

import (
	"context"
	"net/http"
)

// The names of the mechanisms. A config may spell them in any letter case.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
	AWSMSKIAM   = "AWS_MSK_IAM"
	GSSAPI      = "GSSAPI"
)

// Config authenticates every connection. Settings of another mechanism than the chosen one are an error.
//
// Files are read, and providers called, for each connection and each renewal
// of its session. Providers may be called concurrently, and have request_timeout to answer.
type Config struct {
	Mechanism string `yaml:"mechanism,omitempty"`
	// AllowPlaintext lets a password or a token travel without TLS: to a broker, or to a token endpoint.
	AllowPlaintext bool `yaml:"allow_plaintext,omitempty"`

	// PLAIN and SCRAM take Username and Password, or a CredentialsFile with
	// those on two lines, or a Provider.
	Username        string                                     `yaml:"username,omitempty"`
	Password        Secret                                     `yaml:"password,omitempty"`
	CredentialsFile string                                     `yaml:"credentials_file,omitempty"`
	Provider        func(context.Context) (Credentials, error) `yaml:"-" json:"-"`

	OAuth    OAuthConfig    `yaml:"oauth,omitempty"`
	AWS      AWSConfig      `yaml:"aws,omitempty"`
	Kerberos KerberosConfig `yaml:"kerberos,omitempty"`
}

// Credentials are a user name and its password.
type Credentials struct {
	Username string
	Password Secret
}

// OAuthConfig is for OAUTHBEARER. The token comes from one of Token, TokenFile, TokenURL and Provider.
type OAuthConfig struct {
	Token     Secret                               `yaml:"token,omitempty"`
	TokenFile string                               `yaml:"token_file,omitempty"`
	Provider  func(context.Context) (Token, error) `yaml:"-" json:"-"`

	// TokenURL is an endpoint for OAuth's client credentials grant. Connections
	// share a token until three quarters of its life have passed.
	TokenURL     string   `yaml:"token_url,omitempty"`
	ClientID     string   `yaml:"client_id,omitempty"`
	ClientSecret Secret   `yaml:"client_secret,omitempty"`
	Scopes       []string `yaml:"scopes,omitempty"`
	Audience     string   `yaml:"audience,omitempty"`
	// ClientSecretPost sends the id and the secret in the form, for an endpoint that does not take HTTP Basic.
	ClientSecretPost bool `yaml:"client_secret_post,omitempty"`
	// CAFile holds the authorities to trust for TokenURL, in place of the system's.
	CAFile string `yaml:"ca_file,omitempty"`
	// HTTPClient, if set, makes the requests to TokenURL.
	HTTPClient *http.Client `yaml:"-" json:"-"`

	// Extensions go to the broker beside the token (KIP-342).
	Extensions map[string]string `yaml:"extensions,omitempty"`
}

// Token is a bearer token. Its Extensions add to those of the config, and win over them.
type Token struct {
	Value      Secret
	Extensions map[string]string
}

// AWSConfig is for AWS_MSK_IAM. Without keys or a Provider, credentials come from the AWS SDK's default chain.
type AWSConfig struct {
	// Region defaults to the one in the broker's host name, and then to the SDK's.
	Region string `yaml:"region,omitempty"`
	// Profile names a profile of the SDK's shared config.
	Profile         string                                        `yaml:"profile,omitempty"`
	AccessKeyID     string                                        `yaml:"access_key_id,omitempty"`
	SecretAccessKey Secret                                        `yaml:"secret_access_key,omitempty"`
	SessionToken    Secret                                        `yaml:"session_token,omitempty"`
	Provider        func(context.Context) (AWSCredentials, error) `yaml:"-" json:"-"`
}

// AWSCredentials sign a connection. Only temporary ones have a SessionToken.
type AWSCredentials struct {
	AccessKeyID                   string
	SecretAccessKey, SessionToken Secret
}

// KerberosConfig is for GSSAPI. It takes Principal and KeytabFile, or else uses a ticket cache.
type KerberosConfig struct {
	// Principal is name@REALM. The realm defaults to that of ConfigFile.
	Principal  string `yaml:"principal,omitempty"`
	KeytabFile string `yaml:"keytab_file,omitempty"`
	// CacheFile defaults to $KRB5CCNAME, and then to /tmp/krb5cc_UID.
	CacheFile string `yaml:"cache_file,omitempty"`
	// ConfigFile defaults to $KRB5_CONFIG, and then to /etc/krb5.conf.
	ConfigFile string `yaml:"config_file,omitempty"`
	// ServiceName is the first part of the brokers' principals. It defaults to kafka.
	ServiceName string `yaml:"service_name,omitempty"`
}
