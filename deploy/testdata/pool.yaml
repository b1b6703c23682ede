# Laid over each of the other profiles.
pool: {enabled: true, drain: {lingerSeconds: 2}}
serviceMonitor: {interval: 1s}
log: {name: main}
tables:
  - {name: events, columns: "id:long not null,note:string", rescue: true}
targets:
  - {name: kv, url: "grpc://kv:7700"}
