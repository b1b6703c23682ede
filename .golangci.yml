version: "2"
run:
  build-tags: [conda, deploy, e2e, kafka, mutants, postgres, soak, tla, upgrade]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    depguard:
      rules:
        core:
          files: ["**/span/*.go", "**/wal/*.go", "**/fetcher/*.go", "**/targetqueue/*.go", "**/health/*.go", "**/recovery/*.go", "!$test"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: the core imports no database}
            - {pkg: encoding/json, desc: payloads stay bytes}
            - {pkg: github.com/logplayer/logplayer/internal/player, desc: imports point from the player to its parts}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: "(^|/)(internal|bench)/", text: "exported (method|const) .* should have comment"}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
