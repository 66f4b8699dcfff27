package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/troupe-go/troupe"
)

const (
	exitFailed  = 1
	exitUsage   = 2
	exitPartial = 3
	// exitSignal plus a signal's number is what a shell reports for a process that the signal killed.
	exitSignal = 128
)

// signalled is the cause of the command's context after Ctrl-C or SIGTERM.
type signalled syscall.Signal

func (signalled) Error() string { return "interrupted" }

// exitError is an error with an exit code other than exitFailed.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

// partial marks err as the failure of a job, of which done items were finished.
func partial(done int64, err error) error {
	if err == nil || done == 0 {
		return err
	}
	return exitError{err, exitPartial}
}

// errOutputClosed tells a reader that went away from a broker that did, which is also an EPIPE.
var errOutputClosed = errors.New("the output was closed")

// execute runs the command, reports its error, and returns the exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), refuseEmpty(cmd))
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if errors.Is(err, errOutputClosed) {
		return exitSignal + int(syscall.SIGPIPE)
	}
	fmt.Fprintln(asText{root.ErrOrStderr()}, "troupe:", strings.TrimSpace(err.Error()))
	if sig, ok := errors.AsType[signalled](err); ok {
		return exitSignal + int(sig)
	}
	if coded, ok := errors.AsType[exitError](err); ok {
		return coded.code
	}
	if !parsed {
		root.PrintErrf("Usage: %s\nSee '%s --help'.\n", cmd.UseLine(), cmd.CommandPath())
		return exitUsage
	}
	if errors.As(err, new(*troupe.ConfigError)) {
		return exitUsage
	}
	return exitFailed
}

// refuseEmpty catches a shell variable that was not set. Taken for the flag's default, it would
// choose the environment's cluster, or every topic or dead letter. Only the key that produce sends can be empty.
func refuseEmpty(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		list, isList := f.Value.(pflag.SliceValue)
		if isList && len(list.GetSlice()) == 0 || f.Value.String() == "" && (f.Name != "key" || cmd.Name() != "produce") {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", f.Name)
		}
	})
	return err
}

// needs accepts one argument for each name, and says which is missing.
func needs(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("name the %s", names[len(args)])
		} else if len(args) > len(names) {
			return fmt.Errorf("%q is one argument too many", args[len(names)])
		}
		return nil
	}
}
