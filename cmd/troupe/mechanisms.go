package main

// The command takes any config, so it links the SASL mechanisms that a library user must ask for.
import (
	_ "github.com/troupe-go/troupe/sasl/awsmsk"
	_ "github.com/troupe-go/troupe/sasl/kerberos"
)
