# The second log. The mappers place each count by its campaign, so each reducer gets half of the campaigns.
targets:
  - {name: reducer-0, url: "grpc://127.0.0.1:7710", partition: 0/2}
  - {name: reducer-1, url: "grpc://127.0.0.1:7711", partition: 1/2}
