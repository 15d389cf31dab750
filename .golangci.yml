version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nilnil
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    depguard:
      rules:
        decisions-do-no-io:
          files:
            - "**/pkg/internal/{capacity,currency,effort,fabric,links,packing,gpu,share,images,maintenance,workload,cluster,planner,engine}/*.go"
            - "**/pkg/internal/engine/*/*.go"
            - "!$test"
          deny:
            - {pkg: k8s.io/client-go, desc: the engine has no client}
            - {pkg: k8s.io/kubernetes, desc: the engine knows nothing of the framework}
            - {pkg: os, desc: the engine does no I/O}
            - {pkg: sync, desc: the engine has no goroutine}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-scheduler/muster]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
