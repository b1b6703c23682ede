image: {repository: registry.example/logplayer, tag: 1.0.0}
insecure: true
targets:
  - {name: copy, url: "bolt:///data/copy"}
  - {name: kv, url: "grpc://kv:7700"}
envSecrets: [database]
serviceMonitor: {enabled: true}
