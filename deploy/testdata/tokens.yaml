image: {repository: registry.example/logplayer, tag: 1.0.0}
imagePullSecrets: [{name: registry}]
tls: {secretName: server}
tokens:
  - {name: operator, secretName: tokens, key: operator, rights: [append, read, admin]}
  - {name: prometheus, secretName: tokens, key: prometheus, rights: [read]}
log: {name: shop, retain: 24h, max_bytes: 1GiB}
limits: {connections: 100, streams: 2000000, buffered_bytes: 64MiB, recovery_bytes_per_second: 50MiB}
secrets: [kv]
targets:
  - {name: copy, url: "bolt:///data/copy", tables: ["user*"], hold: false}
  - {name: kv, url: "grpc://kv:7700", partition: 0/2, tls: {ca: /secrets/kv/ca.crt}, token: {file: /secrets/kv/token}}
volume: {size: 2Gi, storageClassName: fast}
service: {type: NodePort, annotations: {team: shop}}
serviceMonitor: {enabled: true, token: prometheus, labels: {release: prometheus}}
podAnnotations: {team: shop}
nodeSelector: {disk: ssd}
tolerations: [{key: storage, operator: Exists}]
