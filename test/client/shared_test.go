package client_test

import (
	"testing"

	"github.com/troupe-go/troupe"
	"github.com/troupe-go/troupe/internal/rig"
)

func TestSettingsThatContradictASharedClientAreRefusedByName(t *testing.T) {
	s := anywhere(t, 1)
	client := s.connect()
	for key, contradict := range map[string]func(*troupe.Config){
		"brokers":      func(c *troupe.Config) { c.Brokers = []string{"elsewhere.invalid:9092"} },
		"tls":          func(c *troupe.Config) { c.TLS = &troupe.TLSConfig{} },
		"api_versions": func(c *troupe.Config) { c.APIVersions = map[string]int16{"fetch": 11} },
		"sasl": func(c *troupe.Config) {
			c.SASL = &troupe.SASLConfig{Mechanism: "SCRAM-SHA-256", Username: "alice", Password: troupe.NewSecret("secret")}
		},
	} {
		cfg := s.Config()
		cfg.Client, cfg.Brokers = client, cfg.Brokers[:1]
		rig.Is(t, cfg.Validate(), nil)
		contradict(&cfg)
		_ = rig.ErrorAs[*troupe.ConfigError](t, cfg.Validate(), key+": ", "shared Client")
	}
}
