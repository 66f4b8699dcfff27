// Package sasl holds the settings for SASL, and the mechanisms that every
// program has: PLAIN, SCRAM and OAUTHBEARER. Package troupe re-exports what an
// application needs.
//
// AWS_MSK_IAM and GSSAPI bring large libraries, so a program that wants one imports it:
//
//	import _ "github.com/troupe-go/troupe/sasl/awsmsk"
//	import _ "github.com/troupe-go/troupe/sasl/kerberos"
package sasl
