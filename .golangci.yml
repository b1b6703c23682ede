version: "2"
run:
  build-tags: [conda, deploy, e2e, kafka, mutants, mysql, postgres, soak, tla, upgrade]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    depguard:
      rules:
        # Imports point down this list: daemon, ops, config, source, ingest, target, deliver, log, connector, row, driver, net, storage, base.
        # Each rule keeps one layer from those below it. docs/architecture.md says what each is for.
        daemon:
          files: ["**/internal/{ops,config,source,ingest,target,deliver,log,connector,row,driver,net,storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/daemon, desc: imports point down}]
        ops:
          files: ["**/internal/{config,source,ingest,target,deliver,log,connector,row,driver,net,storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/ops, desc: imports point down}]
        config:
          files: ["**/internal/{source,ingest,target,deliver,log,connector,row,driver,net,storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/config, desc: imports point down}]
        source:
          files: ["**/internal/{ingest,target,deliver,log,connector,row,driver,net,storage,base}/**", "!**/connector/all/*", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/source, desc: imports point down}]
        ingest:
          files: ["**/internal/{target,deliver,log,connector,row,driver,net,storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/ingest, desc: imports point down}]
        target:
          files: ["**/internal/{deliver,log,connector,row,driver,net,storage,base}/**", "!**/connector/all/*", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/target, desc: imports point down}]
        deliver:
          files: ["**/internal/{log,connector,row,driver,net,storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/deliver, desc: imports point down}]
        log:
          files: ["**/internal/{connector,row,driver,net,storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/log, desc: imports point down}]
        connector:
          files: ["**/internal/{row,driver,net,storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/connector, desc: imports point down}]
        row:
          files: ["**/internal/{driver,net,storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/row, desc: imports point down}]
        driver:
          files: ["**/internal/{net,storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/driver, desc: imports point down}]
        net:
          files: ["**/internal/{storage,base}/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/net, desc: imports point down}]
        storage:
          files: ["**/internal/base/**", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/storage, desc: imports point down}]
        connectors:
          files: ["**/internal/**", "!**/internal/{connector/all,tool,testkit}/**", "!**/bench/**", "!$test"]
          deny:
            - {pkg: github.com/logplayer/logplayer/internal/source/, desc: only connector/all names a connector}
            - {pkg: github.com/logplayer/logplayer/internal/target/, desc: only connector/all names a connector}
            - {pkg: github.com/logplayer/logplayer/internal/connector/all, desc: the commands hand its table to the rest}
            - {pkg: github.com/logplayer/logplayer/internal/tool/, desc: only the commands run tools}
            - {pkg: github.com/logplayer/logplayer/internal/testkit/, desc: it is for tests}
        delivery:
          files: ["**/internal/{deliver,connector}/**", "!**/connector/all/*", "!$test"]
          deny:
            - {pkg: github.com/logplayer/logplayer/internal/driver/, desc: delivery knows no kind of store}
            - {pkg: github.com/logplayer/logplayer/internal/row/, desc: payloads stay bytes}
        sdk:
          files: ["**/{span,wal,fetcher,targetqueue,health,recovery,client,shard,stage}/*.go", "!$test"]
          deny:
            - {pkg: github.com/logplayer/logplayer/internal/driver/, desc: the core and the SDKs know no kind of store}
            - {pkg: github.com/logplayer/logplayer/internal/source, desc: the core and the SDKs know no kind of store}
            - {pkg: github.com/logplayer/logplayer/internal/target, desc: the core and the SDKs know no kind of store}
        clients:
          files: ["**/{client,fetcher}/*.go", "!$test"]
          deny: [{pkg: github.com/logplayer/logplayer/internal/log/, desc: a client reaches the log through its protocol alone}]
        core:
          files: ["**/span/*.go", "**/wal/*.go", "**/fetcher/*.go", "**/targetqueue/*.go", "**/health/*.go", "**/recovery/*.go", "!$test"]
          deny:
            - {pkg: go.etcd.io/bbolt, desc: the core imports no database}
            - {pkg: encoding/json, desc: payloads stay bytes}
            - {pkg: github.com/logplayer/logplayer/internal/deliver/player, desc: imports point from the player to its parts}
    misspell:
      ignore-rules: [mosquitto]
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
