package auth

import (
	"bytes"
	"crypto/tls"

	"github.com/troupe-go/troupe/internal/keyfile"
	"github.com/troupe-go/troupe/internal/schema"
)

// TLS has the fields of troupe.TLSConfig, which describes them.
type TLS struct {
	CAFile, CertFile, KeyFile string
	ServerName                string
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
