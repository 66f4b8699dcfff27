package security_test

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/telemetry"
)

const realm = "TROUPE.TEST"

// kdc is MIT's KDC on loopback, with a config and a database of its own.
type kdc struct {
	t   *testing.T
	dir string
}

// startKDC needs Debian's krb5-kdc, krb5-admin-server and krb5-user.
func startKDC(t *testing.T) *kdc {
	k := &kdc{t, t.TempDir()}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Is(t, err, nil)
	addr := listener.Addr().String()
	rig.Is(t, listener.Close(), nil)
	k.pointAt(addr)
	write(t, k.path("kdc.conf"), fmt.Sprintf(`[realms]
 %[1]s = {
  kdc_listen = %[2]s
  kdc_tcp_listen = %[2]s
  database_name = %[3]s/principals
  key_stash_file = %[3]s/stash
 }
[logging]
 default = FILE:%[3]s/log
`, realm, addr, k.dir))
	k.run("kdb5_util", "create", "-s", "-P", "master")
	k.run("kadmin.local", "addprinc", "-randkey", "kafka/127.0.0.1")
	k.run("kadmin.local", "ktadd", "-k", k.path("kafka.keytab"), "kafka/127.0.0.1")
	k.run("kadmin.local", "addprinc", "-randkey", "+requires_preauth", "alice")
	// Each ktadd makes new keys, and so spoils the keytab before.
	k.run("kadmin.local", "ktadd", "-k", k.path("stale.keytab"), "alice")
	k.run("kadmin.local", "ktadd", "-k", k.path("alice.keytab"), "alice")

	server := k.command("krb5kdc", "-n")
	rig.Is(t, server.Start(), nil)
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	rig.Eventually(t, "the KDC serves", func() bool {
		log, _ := os.ReadFile(k.path("log"))
		return bytes.Contains(log, []byte("commencing operation"))
	})
	k.run("kinit", "-k", "-t", k.path("alice.keytab"), "alice")
	return k
}

func (k *kdc) pointAt(addr string, moreLines ...string) {
	write(k.t, k.path("krb5.conf"), fmt.Sprintf(`[libdefaults]
 default_realm = %[1]s
 dns_lookup_kdc = false
 dns_lookup_realm = false
 dns_canonicalize_hostname = false
 udp_preference_limit = 1
[realms]
 %[1]s = {
  kdc = %[2]s
 }
`, realm, addr)+strings.Join(moreLines, "\n"))
}

func (k *kdc) path(name string) string { return filepath.Join(k.dir, name) }

func (k *kdc) command(name string, args ...string) *exec.Cmd {
	if _, err := exec.LookPath(name); err != nil {
		name = filepath.Join("/usr/sbin", name)
	}
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "KRB5_CONFIG="+k.path("krb5.conf"), "KRB5_KDC_PROFILE="+k.path("kdc.conf"), "KRB5CCNAME=FILE:"+k.path("cache"))
	return cmd
}

func (k *kdc) run(name string, args ...string) {
	k.t.Helper()
	if output, err := k.command(name, args...).CombinedOutput(); err != nil {
		k.t.Fatalf("%s (from krb5-kdc, krb5-admin-server or krb5-user): %v\n%s", name, err, output)
	}
}

func (k *kdc) gssapi(settings troupe.KerberosConfig) *troupe.SASLConfig {
	settings.ConfigFile = k.path("krb5.conf")
	return &troupe.SASLConfig{Mechanism: "GSSAPI", Kerberos: settings}
}

// writeKeytab makes a keytab that no KDC knows.
func writeKeytab(t *testing.T, path, name, realm string) string {
	keys := keytab.New()
	rig.Is(t, keys.AddEntry(name, realm, password, time.Now(), 1, etypeID.AES256_CTS_HMAC_SHA1_96), nil)
	data, err := keys.Marshal()
	rig.Is(t, err, nil)
	return write(t, path, data)
}

func TestAKDCThatIsDownIsWaitedFor(t *testing.T) {
	t.Parallel()
	r := withSASL(t)
	down, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Is(t, err, nil)
	defer down.Close()
	go func() {
		for conn, err := down.Accept(); err == nil; conn, err = down.Accept() {
			_ = conn.Close()
		}
	}()
	for _, brokersRealm := range []string{realm, "OTHER.TEST"} {
		k := &kdc{t, t.TempDir()}
		k.pointAt(down.Addr().String(), "[domain_realm]", " 127.0.0.1 = "+brokersRealm)
		keys := writeKeytab(t, k.path("keytab"), "alice", realm)
		m, _ := start(r, secured(r, trusting(t), k.gssapi(troupe.KerberosConfig{Principal: "alice", KeytabFile: keys})))
		m.AwaitFailure("no ticket for kafka/127.0.0.1")
		rig.Await[telemetry.ConnectionFailed](m, 3)
		m.Close()
	}
}
