version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/troupe-go/troupe]

linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, gocritic, misspell, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
  settings:
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
    depguard:
      # One rule for each layer above kafka/, lowest first. It lists the files below the layer, which may not import it.
      rules:
        wire:
          files: ["${base-path}/kafka/**", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/wire, desc: &up imports point down the layers}
        sasl:
          files: ["${base-path}/{kafka,internal/wire}/**", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/sasl, desc: *up}
        telemetry:
          files: ["${base-path}/{kafka,internal/wire,sasl}/**", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/telemetry$, desc: *up}
        events:
          files: ["${base-path}/{kafka,internal/wire,sasl}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/events, desc: *up}
        supervisor:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/supervisor, desc: *up}
        actors:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/actors, desc: *up}
        producer:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/producer, desc: *up}
        committer:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors,internal/producer}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/committer, desc: *up}
        admin:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors,internal/producer,internal/committer}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/admin, desc: *up}
        envelope:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors,internal/producer,internal/committer,internal/admin}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/envelope, desc: *up}
        stream:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors,internal/producer,internal/committer,internal/admin,internal/envelope}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/stream, desc: *up}
        partitionworker:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors,internal/producer,internal/committer,internal/admin,internal/envelope,internal/stream}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/partitionworker, desc: *up}
        coordinator:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors,internal/producer,internal/committer,internal/admin,internal/envelope,internal/stream,internal/partitionworker}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/internal/coordinator, desc: *up}
        root:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors,internal/producer,internal/admin,internal/envelope,internal/committer,internal/stream,internal/partitionworker,internal/coordinator}/**", "${base-path}/telemetry/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe$, desc: *up}
        layers:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors,internal/producer,internal/admin,internal/envelope,internal/committer,internal/stream,internal/partitionworker,internal/coordinator}/**", "${base-path}/telemetry/*.go", "${base-path}/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/pipeline, desc: *up}
            - {pkg: github.com/troupe-go/troupe/deadletter, desc: *up}
            - {pkg: github.com/troupe-go/troupe/serde, desc: *up}
            - {pkg: github.com/troupe-go/troupe/troupetest, desc: *up}
            - {pkg: github.com/troupe-go/troupe/telemetry/, desc: *up}
        programs:
          files: ["${base-path}/{kafka,internal/wire,sasl,internal/events,supervisor,internal/actors,internal/producer,internal/admin,internal/envelope,internal/committer,internal/stream,internal/partitionworker,internal/coordinator,pipeline,deadletter,serde,troupetest,telemetry}/**", "${base-path}/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/cmd, desc: *up}
            - {pkg: github.com/troupe-go/troupe/examples, desc: *up}
