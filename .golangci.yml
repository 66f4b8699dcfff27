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
      # Imports point down the table of packages in docs/architecture.md. Each rule names files, and what they may not import.
      rules:
        lowest:
          files: ["${base-path}/{kafka,sasl,telemetry,supervisor}/*.go", "${base-path}/internal/{rawheaders,apperr,brief,goroutines,inbox,wire}/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/troupe-go/troupe, desc: &up imports point down the layers}]
          allow: [github.com/troupe-go/troupe/kafka, github.com/troupe-go/troupe/internal/apperr, github.com/troupe-go/troupe/internal/goroutines, github.com/troupe-go/troupe/internal/inbox, github.com/troupe-go/troupe/internal/rawheaders]
        mechanisms:
          files: ["${base-path}/sasl/*/*.go", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/troupe-go/troupe, desc: *up}]
          allow: [github.com/troupe-go/troupe/kafka, github.com/troupe-go/troupe/sasl, github.com/troupe-go/troupe/internal/auth, github.com/troupe-go/troupe/internal/keyfile, github.com/troupe-go/troupe/internal/schema, github.com/troupe-go/troupe/internal/wire]
        below-events:
          files: ["${base-path}/internal/{schema,keyfile,auth}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/events, desc: *up}]
        below-actors:
          files: ["${base-path}/internal/{schema,keyfile,auth,events}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/actors, desc: *up}]
        below-producer:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/producer, desc: *up}]
        below-committer:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/committer, desc: *up}]
        below-admin:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/admin, desc: *up}]
        below-envelope:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/envelope, desc: *up}]
        below-source:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin,envelope}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/source, desc: *up}]
        below-parking:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin,envelope,source}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/parking, desc: *up}]
        below-state:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin,envelope,source,parking}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/state, desc: *up}]
        below-share:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin,envelope,source,parking,state}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/share, desc: *up}]
        below-stream:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin,envelope,source,parking,state,share}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/stream, desc: *up}]
        below-control:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin,envelope,source,parking,state,share,stream}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/control, desc: *up}]
        below-partitionworker:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin,envelope,source,parking,state,share,stream,control}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/partitionworker, desc: *up}]
        below-coordinator:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin,envelope,source,parking,state,share,stream,control,partitionworker}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/coordinator, desc: *up}]
        below-check:
          files: ["${base-path}/internal/{schema,keyfile,auth,events,actors,producer,committer,admin,envelope,source,parking,state,share,stream,control,partitionworker,coordinator}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/internal/check, desc: *up}]
        below-the-root:
          files: ["${base-path}/internal/**", "!${base-path}/internal/rig/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe$, desc: *up}]
        below-the-add-ons:
          files: ["${base-path}/internal/**", "${base-path}/*.go", "!$test"]
          deny:
            - {pkg: github.com/troupe-go/troupe/pipeline, desc: *up}
            - {pkg: github.com/troupe-go/troupe/deadletter, desc: *up}
            - {pkg: github.com/troupe-go/troupe/keyed$, desc: *up}
            - {pkg: github.com/troupe-go/troupe/serde, desc: *up}
            - {pkg: github.com/troupe-go/troupe/troupetest, desc: *up}
            - {pkg: github.com/troupe-go/troupe/telemetry/, desc: *up}
        below-the-programs:
          files: ["$all", "!${base-path}/{cmd,examples}/**", "!$test"]
          deny: [{pkg: github.com/troupe-go/troupe/cmd, desc: *up}, {pkg: github.com/troupe-go/troupe/examples, desc: *up}]
