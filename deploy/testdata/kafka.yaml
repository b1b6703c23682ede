image: {repository: registry.example/logplayer, tag: 1.0.0}
insecure: true
replicas: 3
log:
  url: kafka://a:9092,b:9092/shop
  tls: {ca: /secrets/kv/ca.crt}
  sasl: {mechanism: scram-sha-512, user: logplayer, password: {file: /secrets/kv/token}}
  writer: true
secrets: [kv]
targets:
  - {name: lake, url: "delta+s3://lake/events", tables: [events], commit_interval: 2s}
serviceMonitor: {enabled: true}
