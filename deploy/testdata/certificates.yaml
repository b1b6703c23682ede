image: {repository: registry.example/logplayer, tag: 1.0.0}
tls: {secretName: server, clientCASecretName: authority}
targets:
  - {name: copy, url: "bolt:///data/copy"}
  - {name: kv, url: "grpc://kv:7700"}
serviceMonitor:
  enabled: true
  tlsConfig:
    cert: {secret: {name: client, key: tls.crt}}
    keySecret: {name: client, key: tls.key}
