package auth

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"strings"

	"github.com/troupe-go/troupe/internal/keyfile"
	"github.com/troupe-go/troupe/internal/schema"
)

// TLS has the fields of troupe.TLSConfig, which describes them.
type TLS struct {
	CAFile, CertFile, KeyFile string
	ServerName, Verify        string
	InsecureSkipVerify        bool
	Config                    *tls.Config
}

// Check records the faults of the settings, and of the files as they are now.
func (c TLS) Check(p *schema.Problems) {
	before := len(*p)
	p.Check(c.Config == nil || c == TLS{Config: c.Config}, "tls.Config", "cannot be combined with the other settings of tls")
	p.Check(c.CertFile == "" || c.KeyFile != "", "tls.key_file", "is required with cert_file")
	p.Check(c.KeyFile == "" || c.CertFile != "", "tls.cert_file", "is required with key_file")
	p.Check(!c.InsecureSkipVerify || c.CAFile == "", "tls.ca_file", "has no effect with insecure_skip_verify; remove one of them")
	if c.Verify != "" {
		schema.OneOf(p, "tls.verify", &c.Verify, "full", "ca")
		p.Check(!c.InsecureSkipVerify, "tls.verify", "has no effect with insecure_skip_verify; remove one of them")
		p.Check(!c.AuthorityOnly() || c.CAFile != "", "tls.ca_file", "is required with verify: ca, since anyone can get a certificate from the system's authorities")
	}
	if len(*p) == before {
		_, err := c.Load()
		keyfile.Report(p, err)
	}
}

// Load returns the config for one connection.
func (c TLS) Load() (_ *tls.Config, err error) {
	if c.Config != nil {
		return c.Config.Clone(), nil
	}
	cfg := &tls.Config{ServerName: c.ServerName, InsecureSkipVerify: c.InsecureSkipVerify}
	if c.CAFile != "" {
		cfg.RootCAs, err = (keyfile.File{Key: "tls.ca_file", Path: c.CAFile}).Authorities()
		if err != nil {
			return nil, err
		}
	}
	if c.AuthorityOnly() {
		// crypto/tls can leave out the host name only by leaving all of the check to its caller.
		cfg.InsecureSkipVerify = true
		cfg.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, cfg.RootCAs) }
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

// AuthorityOnly reports whether a certificate's authority is checked, and not its host name.
func (c TLS) AuthorityOnly() bool { return strings.EqualFold(c.Verify, "ca") }

// verifyChain checks a server's chain, which crypto/tls never leaves empty, as crypto/tls would but for the host name.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func (c TLS) keyPair() (pair tls.Certificate, err error) {
	certFile, keyFile := keyfile.File{Key: "tls.cert_file", Path: c.CertFile}, keyfile.File{Key: "tls.key_file", Path: c.KeyFile}
	cert, err := certFile.Text()
	if err != nil {
		return pair, err
	}
	key, err := keyFile.Text()
	if err != nil {
		return pair, err
	}
	pair, err = tls.X509KeyPair(cert, key)
	switch {
	case err == nil:
		return pair, nil
	case bytes.Contains(key, []byte("ENCRYPTED")):
		return pair, keyFile.Errorf("is encrypted; decrypt it with openssl pkey, or load it into tls.Config")
	}
	return pair, keyFile.Errorf("and %q are not a PEM key and its certificate: %v", c.CertFile, err)
}
