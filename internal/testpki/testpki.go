// Package testpki is a throwaway certificate authority for tests and benchmarks.
// It panics if the standard library cannot make a key or a certificate.
package testpki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Identity is a certificate and its key, in PEM.
type Identity struct {
	Cert, Key []byte

	parsed *x509.Certificate
	signer *ecdsa.PrivateKey
}

// NewAuthority returns a self-signed identity that can issue others.
func NewAuthority(name string) *Identity {
	return sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}, nil)
}

// Issue returns an identity for clients and servers, valid for the given host names and IP addresses.
func (ca *Identity) Issue(name string, hosts ...string) *Identity {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, ca)
}

// Pool trusts this identity alone.
func (ca *Identity) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.parsed)
	return pool
}

// Server returns the config of a server that this authority vouches for at the given hosts.
func (ca *Identity) Server(hosts ...string) *tls.Config {
	server := ca.Issue("broker", hosts...)
	return &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(server.Cert, server.Key))}}
}

func sign(template *x509.Certificate, issuer *Identity) *Identity {
	id := &Identity{parsed: template, signer: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	if issuer == nil {
		issuer = id
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.parsed, id.signer.Public(), issuer.signer))
	id.parsed = must(x509.ParseCertificate(der))
	id.Cert = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	id.Key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(id.signer))})
	return id
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
