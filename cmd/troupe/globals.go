package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe-go/troupe"
)

// defaultTimeout is shorter than the library's, since a person is waiting.
const defaultTimeout = 10 * time.Second

// globals are the flags that every command takes.
type globals struct {
	root          *cobra.Command
	configFile    string
	consumer      string
	brokers       []string
	timeout       time.Duration
	json, verbose bool
}

// loadApp returns the config as it is written, but for the flags. That of a single consumer or client has no Consumers.
func (g *globals) loadApp() (cfg troupe.AppConfig, _ error) {
	// The environment never adds to a flag: that could send one cluster's credentials to another.
	if g.configFile == "" && len(g.brokers) == 0 {
		g.configFile = os.Getenv("TROUPE_CONFIG")
		g.brokers = strings.FieldsFunc(os.Getenv("TROUPE_BROKERS"), func(r rune) bool { return r == ',' || r == ' ' })
	}
	if g.configFile != "" {
		app, err := troupe.LoadApp(g.configFile)
		if err != nil {
			return cfg, exitError{err, exitUsage}
		}
		cfg = app.Config
	} else if len(g.brokers) == 0 {
		return cfg, usagef("name the cluster, with --brokers HOST:PORT or --config FILE; 'troupe dev' starts a local one")
	}
	if len(g.brokers) > 0 {
		cfg.Brokers = g.brokers
	}
	cfg.RequestTimeout = cmp.Or(g.timeout, cfg.RequestTimeout, defaultTimeout)
	for _, own := range cfg.Consumers {
		own.RequestTimeout = cmp.Or(g.timeout, own.RequestTimeout)
	}
	cfg.Logger = g.logger()
	return cfg, nil
}

// load returns the config of the consumer that the command is about. If an application has several and none is
// chosen, that is what they share. group is the value of --group, or empty.
func (g *globals) load(group string) (troupe.Config, error) {
	app, err := g.loadApp()
	if err != nil {
		return troupe.Config{}, err
	}
	names, err := g.chosenConsumers(app, group)
	if len(names) == 1 {
		return app.Consumer(names[0]), nil
	} else if len(names) > 1 && group != "" {
		err = usagef("%s share that group; choose one with --consumer", strings.Join(names, " and "))
	}
	return app.Config, err
}

// chosenConsumers lists the consumer that --consumer names, or else those of the group, if one is given, or else all.
func (g *globals) chosenConsumers(app troupe.AppConfig, group string) ([]string, error) {
	names := slices.Sorted(maps.Keys(app.Consumers))
	switch {
	case g.consumer == "":
		return slices.DeleteFunc(names, func(name string) bool { return group != "" && app.Consumer(name).Group != group }), nil
	case len(names) == 0:
		return nil, usagef("--consumer needs --config with an application's file, which has the key consumers")
	case !slices.Contains(names, g.consumer):
		return nil, usagef("%s has no consumer %q; it has %s", g.configFile, g.consumer, strings.Join(names, ", "))
	}
	return []string{g.consumer}, nil
}

// connection returns the part of an application's config that the command may use. Its group, instance id and
// transactional id would take partitions from the application or fence it, and its failure policy could skip records.
func connection(app troupe.Config) troupe.Config {
	app.Producer.TransactionalID, app.Membership.InstanceID = "", ""
	return troupe.Config{
		Brokers: app.Brokers, TLS: app.TLS, SASL: app.SASL, ClientID: app.ClientID, Rack: app.Rack,
		APIVersions: app.APIVersions, RequestTimeout: app.RequestTimeout, Isolation: app.Isolation,
		MemoryLimit: app.MemoryLimit, MaxBatchBytes: app.MaxBatchBytes,
		Membership: app.Membership, Producer: app.Producer, Logger: app.Logger,
	}
}

// session is a command's connection to the cluster.
type session struct {
	*troupe.Client
	output
	app troupe.Config
}

// connect returns a session, which the caller must close.
func (g *globals) connect(ctx context.Context) (*session, error) {
	app, err := g.load("")
	if err != nil {
		return nil, err
	}
	return g.connectAs(ctx, app)
}

func (g *globals) connectAs(ctx context.Context, app troupe.Config) (*session, error) {
	client, err := troupe.Connect(ctx, connection(app))
	if err != nil {
		if ctx.Err() == nil && !errors.As(err, new(*troupe.ConfigError)) {
			err = errors.Join(err, errors.New("'troupe check' finds the step that fails"))
		}
		return nil, err
	}
	return &session{client, g.output(), app}, nil
}

func (s *session) close() { closeWithin(s.app.RequestTimeout, s.Close) }

// closeWithin gives what is unsent some time, even after Ctrl-C. Each send's own future reports its failure.
func closeWithin(timeout time.Duration, closeClient func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_ = closeClient(ctx)
}

// connected makes a command's RunE of a function that needs the cluster.
func (g *globals) connected(run func(ctx context.Context, s *session, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := g.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer s.close()
		return run(cmd.Context(), s, args)
	}
}

// completing offers names from the cluster to the shell.
func (g *globals) completing(list func(context.Context, *session) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		g.timeout = cmp.Or(g.timeout, 2*time.Second)
		_ = g.connected(func(ctx context.Context, s *session, _ []string) (err error) {
			names, err = list(ctx, s)
			return err
		})(cmd, nil)
		return slices.DeleteFunc(names, func(name string) bool { return escaped(name) != name }), cobra.ShellCompDirectiveNoFileComp
	}
}
