// Package sasl holds the settings for SASL, which package troupe re-exports.
//
// Every program has PLAIN, SCRAM and OAUTHBEARER. AWS_MSK_IAM and GSSAPI bring large
// libraries, so a program that wants one imports it:
//
//	import _ "github.com/troupe-go/troupe/sasl/awsmsk"
//	import _ "github.com/troupe-go/troupe/sasl/kerberos"
package sasl
