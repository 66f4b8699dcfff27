// Command fakebroker runs one kfake broker on loopback, prints its address, and ends when its standard input does.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	caFile := flag.String("ca", "", "also speak TLS, and write the authority's certificate to this `file`")
	flag.Parse()
	opts := []kfake.Opt{kfake.NumBrokers(1)}
	if *caFile != "" {
		opts = append(opts, alsoTLS(*caFile))
	}
	cluster, err := kfake.NewCluster(opts...)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cluster.ListenAddrs()[0])
	_, _ = io.Copy(io.Discard, os.Stdin)
}
