targets:
  - {name: kv-0, url: "grpc://127.0.0.1:7700", partition: 0/2}
  - {name: kv-1, url: "grpc://127.0.0.1:7701", partition: 1/2}
