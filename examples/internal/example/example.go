// Package example is the flags, the signal handling and the access check that the examples share. The one in basic/ spells them out.
package example

import (
	"context"
	"crypto/subtle"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/troupe-go/troupe"
)

// Main calls run with a config made from the flags, and a context that ends on a signal.
func Main(name string, run func(context.Context, troupe.Config) error) {
	broker := flag.String("broker", "localhost:9092", "a broker's address")
	topic := flag.String("topic", "orders", "the topic to read")
	group := flag.String("group", "example-"+name, "the consumer group")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, troupe.Config{Brokers: []string{*broker}, Group: *group, Topics: []string{*topic}})
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// Authorize admits a request whose bearer token is the value of OPERATOR_TOKEN, if that is set.
func Authorize(r *http.Request) error {
	token := os.Getenv("OPERATOR_TOKEN")
	if token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
		return errors.New("wrong token")
	}
	return nil
}
