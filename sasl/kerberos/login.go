package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/troupe-go/troupe/internal/keyfile"
	"github.com/troupe-go/troupe/sasl"
)

// login is where a Kerberos client's config and credentials are.
type login struct {
	principal             string
	config, keytab, cache keyfile.File
}

func newLogin(k sasl.KerberosConfig) login {
	cache := cmp.Or(k.CacheFile, os.Getenv("KRB5CCNAME"), fmt.Sprintf("/tmp/krb5cc_%d", os.Getuid()))
	return login{
		principal: k.Principal,
		config:    keyfile.File{Key: "sasl.kerberos.config_file", Path: cmp.Or(k.ConfigFile, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")},
		keytab:    keyfile.File{Key: "sasl.kerberos.keytab_file", Path: strings.TrimPrefix(k.KeytabFile, "FILE:")},
		cache:     keyfile.File{Key: "sasl.kerberos.cache_file", Path: strings.TrimPrefix(cache, "FILE:")},
	}
}

// client reads the files. It does not yet contact the KDC.
func (l login) client() (*client.Client, error) {
	text, err := l.config.Text()
	if err != nil {
		return nil, err
	}
	var realms *config.Config
	if !parses(func() (err error) {
		realms, err = config.NewFromString(string(text))
		if errors.As(err, new(config.UnsupportedDirective)) {
			return nil // the rest was read
		}
		return err
	}) {
		return nil, l.config.Errorf("is not in the format of krb5.conf")
	}
	// Active Directory, and MIT's KDC without armouring, fail the FAST negotiation.
	noFAST := client.DisablePAFXFAST(true)
	if l.keytab.Path != "" {
		return l.fromKeytab(realms, noFAST)
	}
	return l.fromCache(realms, noFAST)
}

func (l login) fromKeytab(realms *config.Config, setting func(*client.Settings)) (*client.Client, error) {
	data, err := l.keytab.Bytes()
	if err != nil {
		return nil, err
	}
	keys := keytab.New()
	if !parses(func() error { return keys.Unmarshal(data) }) {
		return nil, l.keytab.Errorf("is not a keytab")
	}
	name, realm, _ := strings.Cut(l.principal, "@")
	realm = cmp.Or(realm, realms.LibDefaults.DefaultRealm)
	for _, entry := range keys.Entries {
		if entry.Principal.String() == name+"@"+realm {
			return client.NewWithKeytab(name, realm, keys, realms, setting), nil
		}
	}
	return nil, l.keytab.Errorf("has no key for the principal %q", name+"@"+realm)
}

func (l login) fromCache(realms *config.Config, setting func(*client.Settings)) (krb *client.Client, err error) {
	if kind, _, _ := strings.Cut(l.cache.Path, ":"); kind == "KEYRING" || kind == "KCM" || kind == "DIR" || kind == "API" {
		return nil, l.cache.Errorf("is not a file; run kinit -c FILE:path, and name that path")
	}
	data, err := l.cache.Bytes()
	if err != nil {
		return nil, err
	}
	if !parses(func() (err error) {
		var cache credentials.CCache
		err = cache.Unmarshal(data)
		if err == nil {
			krb, err = client.NewFromCCache(&cache, realms, setting)
		}
		return err
	}) {
		return nil, l.cache.Errorf("is not a ticket cache with a ticket-granting ticket; run kinit")
	}
	return krb, nil
}

// parses runs one of gokrb5's parsers. They panic on some truncated files, and their errors quote the keys.
func parses(parse func() error) (ok bool) {
	defer func() { _ = recover() }()
	return parse() == nil
}
