package troupe

import (
	"crypto/tls"

	"github.com/troupe-go/troupe/internal/auth"
	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/internal/wire"
	"github.com/troupe-go/troupe/sasl"
)

// TLSConfig secures every connection with TLS. The zero value trusts the
// system's authorities, and verifies each broker's host name. The files are PEM,
// and are read again for each connection, so renewed ones need no restart.
type TLSConfig struct {
	// CAFile holds the authorities to trust, in place of the system's.
	CAFile string `yaml:"ca_file,omitempty"`
	// CertFile and KeyFile are the client's own certificate chain and key. They may be the same file.
	CertFile string `yaml:"cert_file,omitempty"`
	KeyFile  string `yaml:"key_file,omitempty"`
	// ServerName is the name that every broker's certificate must have, in place of that broker's host.
	ServerName string `yaml:"server_name,omitempty"`
	// InsecureSkipVerify accepts any certificate, and so anyone who poses as a broker.
	InsecureSkipVerify bool `yaml:"insecure_skip_verify,omitempty"`
	// Config is used in place of all the above. Troupe does not change it.
	Config *tls.Config `yaml:"-" json:"-"`
}

type (
	// SASLConfig authenticates every connection: a Mechanism, and the source of its credentials.
	SASLConfig = sasl.Config
	// OAuthConfig is the part of SASLConfig for OAUTHBEARER.
	OAuthConfig = sasl.OAuthConfig
	// AWSConfig is the part of SASLConfig for AWS_MSK_IAM, which needs package sasl/awsmsk.
	AWSConfig = sasl.AWSConfig
	// KerberosConfig is the part of SASLConfig for GSSAPI, which needs package sasl/kerberos.
	KerberosConfig = sasl.KerberosConfig
	// Credentials are what a SASLConfig's Provider returns.
	Credentials = sasl.Credentials
	// Token is what an OAuthConfig's Provider returns.
	Token = sasl.Token
	// AWSCredentials are what an AWSConfig's Provider returns.
	AWSCredentials = sasl.AWSCredentials
	// Secret is a string that prints as [redacted]. Reveal returns it.
	Secret = sasl.Secret
)

// NewSecret wraps a password, a token or a key.
func NewSecret(value string) Secret { return sasl.NewSecret(value) }

// ErrCredentials means that a broker, a token endpoint or a KDC rejected the credentials. It comes inside a [SetupError].
var ErrCredentials = wire.ErrCredentials

func (s *settings) checkSecurity(p *schema.Problems) {
	if s.TLS != nil {
		security := auth.TLS(*s.TLS)
		security.Check(p)
		s.dial.TLS = security.Load
	}
	if s.SASL != nil {
		s.dial.SASL = auth.Build(p, *s.SASL, s.TLS != nil)
	}
}
