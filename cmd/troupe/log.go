package main

import (
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe-go/troupe/telemetry"
)

func (g *globals) logger() *zap.Logger {
	format := zapcore.EncoderConfig{MessageKey: "message", LevelKey: "level", ConsoleSeparator: " ",
		EncodeLevel: zapcore.LowercaseLevelEncoder, EncodeDuration: zapcore.StringDurationEncoder}
	core := func(level zapcore.Level) zapcore.Core {
		return zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.Lock(zapcore.AddSync(asText{g.root.ErrOrStderr()})), level)
	}
	if g.verbose {
		return zap.New(core(zap.DebugLevel))
	}
	return zap.New(unreported{zapcore.NewSamplerWithOptions(core(zap.WarnLevel), defaultTimeout, 1, 0)})
}

// unreported drops the log lines of failures that the command reports in its own words.
type unreported struct{ zapcore.Core }

func (u unreported) With(fields []zap.Field) zapcore.Core { return unreported{u.Core.With(fields)} }

func (u unreported) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	for _, e := range []telemetry.Event{telemetry.HandlerFailed{}, telemetry.HandlerAbandoned{}, telemetry.ConsumerFailed{}, telemetry.SendFailed{}} {
		if entry.Message == e.Kind().Message {
			return checked
		}
	}
	return u.Core.Check(entry, checked)
}
