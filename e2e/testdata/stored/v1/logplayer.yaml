log: {name: sample, retain: 876000h}
targets: [{name: kv, url: "grpc://$KV", partition: 0/2, tables: [accounts, "e*", gone, users]}]
