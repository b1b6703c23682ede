# Each key is in /usr/share/doc/logplayer/docs/running.md.
# After changing targets: systemctl reload logplayer
listen: 127.0.0.1:7600
http: 127.0.0.1:7601
# The service can write only here, where bolt:// targets go too,
# and in /var/lib/logplayer-lake, which is for delta:// targets.
data: /var/lib/logplayer
log:
  name: main
  retain: 168h
  max_bytes: 10GiB
limits:
  connections: 4096
  streams: 4096

# targets:
#   - {name: copy, url: "bolt:///var/lib/logplayer/copy"}
#   - {name: lake, url: "delta:///var/lib/logplayer-lake/all"}

# Listening beyond loopback needs both of these. The token is /etc/logplayer/secrets/admin.
# tls: {cert: /etc/logplayer/tls/server.crt, key: /etc/logplayer/tls/server.key}
# tokens:
#   - {name: admin, file: /run/credentials/logplayer.service/secret_admin, rights: [append, read, admin]}
