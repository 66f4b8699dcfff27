// Package auth turns security settings into what a socket needs: a TLS config,
// and the SASL mechanisms that every program has (PLAIN, SCRAM and OAUTHBEARER).
package auth
