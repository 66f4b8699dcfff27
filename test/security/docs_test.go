package security_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/internal/schema"
)

func TestTheManualsConfigsLoadAndItNamesEverySetting(t *testing.T) {
	page, err := os.ReadFile("../../docs/security.md")
	rig.Is(t, err, nil)
	for _, key := range append(schema.Keys[troupe.TLSConfig](), schema.Keys[troupe.SASLConfig]()...) {
		if !strings.Contains(string(page), "`"+key+"`") {
			t.Errorf("the page lacks %s", key)
		}
	}

	hosted, err := os.ReadFile("../../docs/hosted.md")
	rig.Is(t, err, nil)

	t.Setenv("KAFKA_URL", "kafka+ssl://a.example.com:9096,kafka+ssl://b.example.com:9096")
	t.Chdir(t.TempDir())
	for _, name := range []string{"KAFKA_USERNAME", "KAFKA_PASSWORD", "OAUTH_CLIENT_SECRET"} {
		t.Setenv(name, password)
	}
	user := ca.Issue("billing")
	writeKeytab(t, "billing.keytab", "billing", "EXAMPLE.COM")
	rig.Is(t, os.Mkdir("cluster-ca", 0o700), nil)
	rig.Is(t, os.Mkdir("user", 0o700), nil)
	for path, content := range map[string][]byte{
		"cluster-ca/ca.crt": ca.Cert, "user/user.crt": user.Cert, "user/user.key": user.Key,
		"credentials": []byte("billing\n" + password), "krb5.conf": []byte("[libdefaults]\n"),
	} {
		write(t, path, content)
	}
	configs := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(append(page, hosted...), -1)
	rig.Equal(t, "configs on the pages", len(configs), 10)
	for _, config := range configs {
		if cfg, err := troupe.LoadConfig(file(t, config[1])); err != nil || cfg.TLS == nil {
			t.Errorf("%s\ngives the TLS settings %v, and the error %v", config[1], cfg.TLS, err)
		}
	}
}

func TestTheRootPackageLinksNeitherAWSNorKerberos(t *testing.T) {
	t.Parallel()
	deps, err := exec.Command("go", "list", "-deps", "github.com/troupe-go/troupe").Output()
	rig.Is(t, err, nil)
	rig.Equal(t, "libraries", regexp.MustCompile(`github.com/(aws|jcmturner)/.*`).FindAllString(string(deps), -1), nil)
}
