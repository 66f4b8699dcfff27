package troupe

import (
	"bytes"
	"crypto/tls"

	"github.com/troupe-go/troupe/internal/keyfile"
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
		s.TLS.check(p)
		own := *s.TLS
		s.dial.TLS = own.load
	}
	if s.SASL != nil {
		s.dial.SASL = sasl.Build(p, *s.SASL, s.TLS != nil)
	}
}

func (c TLSConfig) check(p *schema.Problems) {
	before := len(*p)
	p.Check(c.Config == nil || c == TLSConfig{Config: c.Config}, "tls.Config", "cannot be combined with the other settings of tls")
	p.Check(c.CertFile == "" || c.KeyFile != "", "tls.key_file", "is required with cert_file")
	p.Check(c.KeyFile == "" || c.CertFile != "", "tls.cert_file", "is required with key_file")
	p.Check(!c.InsecureSkipVerify || c.CAFile == "", "tls.ca_file", "has no effect with insecure_skip_verify; remove one of them")
	if len(*p) == before {
		_, err := c.load()
		keyfile.Report(p, err)
	}
}

// load returns the config for one connection.
func (c TLSConfig) load() (_ *tls.Config, err error) {
	if c.Config != nil {
		return c.Config.Clone(), nil
	}
	cfg := &tls.Config{ServerName: c.ServerName, InsecureSkipVerify: c.InsecureSkipVerify}
	if c.CAFile != "" {
		if cfg.RootCAs, err = (keyfile.File{Key: "tls.ca_file", Path: c.CAFile}).Authorities(); err != nil {
			return nil, err
		}
	}
	if c.CertFile != "" {
		pair, err := c.keyPair()
		if err != nil {
			return nil, err
		}
		// From Certificates, crypto/tls would silently send none to a broker that
		// does not list its issuer, and the client might get in as ANONYMOUS.
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return cfg, nil
}

func (c TLSConfig) keyPair() (pair tls.Certificate, err error) {
	certFile, keyFile := keyfile.File{Key: "tls.cert_file", Path: c.CertFile}, keyfile.File{Key: "tls.key_file", Path: c.KeyFile}
	cert, err := certFile.Text()
	if err != nil {
		return pair, err
	}
	key, err := keyFile.Text()
	if err != nil {
		return pair, err
	}
	switch pair, err = tls.X509KeyPair(cert, key); {
	case err == nil:
		return pair, nil
	case bytes.Contains(key, []byte("ENCRYPTED")):
		return pair, keyFile.Errorf("is encrypted; decrypt it with openssl pkey, or load it into tls.Config")
	}
	return pair, keyFile.Errorf("and %q are not a PEM key and its certificate: %v", c.CertFile, err)
}
