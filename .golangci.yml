version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - noctx
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback # deferred; an error means the transaction is over
        - (*github.com/kfka-go/eventlog/kfka.Manager).Close # deferred in examples
    lll:
      line-length: 140
      tab-width: 4
    staticcheck:
      dot-import-whitelist:
        - github.com/kfka-go/eventlog/internal/test/testlog
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments:
            - allowedPackages: [github.com/kfka-go/eventlog/internal/test/testlog]
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [revive]
        text: "exported method .* should have comment"
        path: _test\.go
      - linters: [gocritic]
        text: exitAfterDefer
        source: log\.Fatal
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kfka-go/eventlog]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
