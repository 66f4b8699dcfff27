package sasl_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
	"github.com/troupe-go/troupe/sasl"
)

// This test binary imports neither subpackage.
func TestAMechanismThatIsNotLinkedNamesItsImport(t *testing.T) {
	for mechanism, subpackage := range map[string]string{sasl.AWSMSKIAM: "awsmsk", sasl.GSSAPI: "kerberos"} {
		err := troupe.Config{SASL: &troupe.SASLConfig{Mechanism: mechanism}}.Validate()
		_ = rig.ErrorAs[*troupe.ConfigError](t, err, `import _ "github.com/troupe-go/troupe/sasl/`+subpackage+`"`)
	}
}

func ExampleConfig() {
	cfg := troupe.Config{Brokers: []string{"localhost:9093"}, Group: "billing", Topics: []string{"orders"}}
	cfg.TLS = &troupe.TLSConfig{}
	cfg.SASL = &troupe.SASLConfig{
		Mechanism: "SCRAM-SHA-512",
		Provider: func(context.Context) (troupe.Credentials, error) {
			password, err := os.ReadFile("/run/secrets/kafka")
			return troupe.Credentials{Username: "billing", Password: troupe.NewSecret(string(password))}, err
		},
	}
	fmt.Println(cfg.Validate())
	// Output: <nil>
}
