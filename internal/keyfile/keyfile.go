// Package keyfile reads the small files that hold credentials and certificates.
// No error repeats any of a file's contents.
package keyfile

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/troupe-go/troupe/internal/schema"
	"github.com/troupe-go/troupe/kafka"
)

// maxBytes is many times the largest bundle of public authorities.
const maxBytes = 4 << 20

// File is a path, and the setting that names it.
type File struct {
	Key, Path string
	// Short says that the file holds a secret short enough to be taken for a path.
	Short bool
}

// Errorf returns a fault of the file: terminal at the start, and retried later on.
func (f File) Errorf(format string, args ...any) error {
	fault := &kafka.ConfigError{Key: f.Key, Problem: fmt.Sprintf("%q ", f.Path) + fmt.Sprintf(format, args...)}
	return &kafka.SetupError{Problem: fault.Problem, Fix: "check " + f.Key, Err: fault}
}

// Report adds an error of Errorf, unless it is nil, to the faults of a config.
func Report(p *schema.Problems, err error) {
	if fault, ok := errors.AsType[*kafka.ConfigError](err); ok {
		*p = append(*p, fault)
	}
}

// Bytes returns the file as it is.
func (f File) Bytes() ([]byte, error) {
	var data []byte
	file, err := os.Open(f.Path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxBytes+1))
	}
	if err != nil {
		// A secret pasted in place of its path must not be repeated.
		if len(f.Path) > 200 || f.Short && !inDirectory(f.Path) {
			f.Path = "the value"
		}
		return nil, f.Errorf("cannot be read as a file: %v", errors.Unwrap(err))
	}
	if len(data) > maxBytes {
		return nil, f.Errorf("is larger than the limit of 4 MiB")
	}
	return data, nil
}

// inDirectory reports whether path begins with a directory that exists.
func inDirectory(path string) bool {
	dir, _ := filepath.Split(path)
	_, err := os.Stat(dir)
	return err == nil && len(dir) > 1
}

// Text returns the file in UTF-8, if a byte order mark names its encoding.
func (f File) Text() ([]byte, error) {
	data, err := f.Bytes()
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, f.Errorf("is not text; save it as UTF-8")
	}
	return data, nil
}

// Authorities returns the certificates of a PEM file.
func (f File) Authorities() (*x509.CertPool, error) {
	text, err := f.Text()
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, f.Errorf("holds no PEM certificate; convert a JKS, PKCS #12 or DER file to PEM")
	}
	return pool, nil
}
