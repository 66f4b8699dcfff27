// Package sasl has the settings with which a consumer or a client authenticates to Kafka. Package troupe has aliases
// for them, so a program seldom imports it:
//
//	cfg.TLS = &troupe.TLSConfig{}
//	cfg.SASL = &troupe.SASLConfig{
//		Mechanism: "SCRAM-SHA-512",
//		Username:  "billing",
//		Password:  troupe.NewSecret(os.Getenv("KAFKA_PASSWORD")),
//	}
//
// [Config] names the mechanism, and has the credentials for PLAIN and SCRAM. [OAuthConfig], [AWSConfig] and
// [KerberosConfig] have those of the other mechanisms. A [Secret] keeps a password out of logs.
//
// PLAIN, SCRAM and OAUTHBEARER are built in. AWS_MSK_IAM and GSSAPI need large libraries, so import the one that you
// use:
//
//	import _ "github.com/troupe-go/troupe/sasl/awsmsk"
//	import _ "github.com/troupe-go/troupe/sasl/kerberos"
//
// docs/security.md is the guide.
package sasl
