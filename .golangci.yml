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
        # Imports run cmd → commands → {lab, view} → {kube, node} → core → apis. docs/development/architecture.md draws it.
        apis:
          files: ["**/pkg/apis/**", "**/pkg/client/**", "!$test"]
          deny:
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal", desc: the public API stands alone}
            - {pkg: "github.com/muster-scheduler/muster/pkg/agent", desc: the public API stands alone}
            - {pkg: "github.com/muster-scheduler/muster/pkg/cli$", desc: the public API stands alone}
            - {pkg: "github.com/muster-scheduler/muster/pkg/cli/", desc: the public API stands alone}
            - {pkg: "github.com/muster-scheduler/muster/pkg/sandbox", desc: the public API stands alone}
            - {pkg: "github.com/muster-scheduler/muster/pkg/scheduler", desc: the public API stands alone}
        core:
          files: ["**/pkg/internal/core/**", "!$test"]
          deny:
            - {pkg: "k8s.io/client-go", desc: decisions need no client}
            - {pkg: "k8s.io/kubernetes", desc: decisions know nothing of kube-scheduler's internals}
            - {pkg: "os", desc: decisions do no I/O}
            - {pkg: "net", desc: decisions do no I/O}
            - {pkg: "sync", desc: decisions need no goroutine}
            - {pkg: "github.com/muster-scheduler/muster/pkg/client", desc: core is the lowest layer}
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal/kube", desc: core is the lowest layer}
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal/node", desc: core is the lowest layer}
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal/view", desc: core is the lowest layer}
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal/lab", desc: core is the lowest layer}
        libraries:
          files: ["**/pkg/internal/**", "!$test"]
          deny:
            - {pkg: "github.com/muster-scheduler/muster/pkg/agent", desc: only cmd imports a command}
            - {pkg: "github.com/muster-scheduler/muster/pkg/cli$", desc: only cmd imports a command}
            - {pkg: "github.com/muster-scheduler/muster/pkg/cli/", desc: only cmd imports a command}
            - {pkg: "github.com/muster-scheduler/muster/pkg/sandbox", desc: only cmd imports a command}
            - {pkg: "github.com/muster-scheduler/muster/pkg/scheduler", desc: only cmd imports a command}
        in-cluster:
          files: ["**/pkg/agent/**", "**/pkg/scheduler/**", "**/pkg/internal/kube/**", "**/pkg/internal/node/**", "!$test"]
          deny:
            - {pkg: "github.com/muster-scheduler/muster/pkg/cli$", desc: what runs in a cluster needs none of the tools}
            - {pkg: "github.com/muster-scheduler/muster/pkg/cli/", desc: what runs in a cluster needs none of the tools}
            - {pkg: "github.com/muster-scheduler/muster/pkg/sandbox", desc: what runs in a cluster needs none of the tools}
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal/lab", desc: what runs in a cluster needs none of the tools}
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal/view", desc: what runs in a cluster needs none of the tools}
        view:
          files: ["**/pkg/internal/view/**", "!$test"]
          deny:
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal/lab", desc: a view reads what the scheduler has published}
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal/core/engine", desc: a view reads what the scheduler has published}
            - {pkg: "github.com/muster-scheduler/muster/pkg/internal/core/planner", desc: a view reads what the scheduler has published}
  exclusions:
    presets: [std-error-handling]
    rules:
      # kube-scheduler sets the signature of a plugin's factory.
      - {linters: [unparam], source: 'fwk\.Handle\) \(fwk\.Plugin, error\)'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster-scheduler/muster]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
