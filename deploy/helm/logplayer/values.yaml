# Required. No image is published: build deploy/Dockerfile and push it to a registry of yours.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The daemon listens on the pod's address. So set tls.secretName, with tokens or
# tls.clientCASecretName or both. Or set insecure, and whoever reaches the pod may do anything.
tls:
  secretName: "" # holds tls.crt and tls.key
  clientCASecretName: "" # holds ca.crt, the authority that signs clients
tokens: []
#  - {name: shop, secretName: logplayer-tokens, key: shop, rights: [append]}
insecure: false

# These five go into the config file as they are: see docs/running.md.
log:
  name: main
#  url: kafka://kafka-0:9092,kafka-1:9092/shop
#  sasl: {mechanism: scram-sha-512, user: logplayer, password: {file: /secrets/kafka/password}}
limits: {}
tables: []
#  - {name: events, columns: "id:long not null,note:string"}
sources: []
#  - {name: shop, url: "postgres://logplayer:${PGPASSWORD}@db/shop", tables: [orders]}
targets: []
#  - {name: copy, url: "bolt:///data/copy"}
#  - name: kv-0
#    url: grpc://kv-0:7700
#    tls: {ca: /secrets/kv/ca.crt}
#    token: {file: /secrets/kv/token}

# More than one needs log.url. On a Kafka log one is the writer and the others stand by. All deliver.
replicas: 1

# Pods with a log each, which feed the same targets: see docs/pool.md. Choose it when installing.
pool:
  enabled: false
  minNodes: 2
  maxNodes: 8
  cpuPercent: 70 # of resources.requests.cpu. The autoscaler needs metrics-server
  behavior: # the autoscaler's
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
  # A pod drains before it stops.
  drain:
    timeoutSeconds: 600
    # For Prometheus to see the outcome. Named producers wait this much longer for the first node.
    lingerSeconds: 20
    token: "" # with tokens: the name of one that has the right admin
    clientSecretName: "" # with tls.clientCASecretName: holds a client's tls.crt and tls.key
    serverName: "" # a name in the daemon's certificate, if that lacks SERVICE.NAMESPACE.svc
  # With serviceMonitor, a PrometheusRule for a drain that did not finish. Turn it off if you load
  # deploy/monitoring/alerts.yaml, which has the same.
  alert: true

# Secrets for reaching targets, a remote log or Kafka. Each is mounted at /secrets/NAME.
secrets: []
# Secrets whose keys become variables, for ${NAME} in a URL. A change needs a restart of the pod.
envSecrets: []
# A ServiceAccount that you have made and bound to a cloud role, for credentials=role in an S3 URL.
serviceAccountName: ""

logFormat: json

# Mounted at /data. Keep it above log.max_bytes (10GiB unless set) plus any bolt:// targets.
volume:
  size: 20Gi
  storageClassName: ""

service:
  type: ClusterIP
  annotations: {}

# Needs the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
  token: "" # the name of one of tokens that has the right read or admin
  # Laid over the default, which trusts ca.crt of tls.secretName and expects the name
  # SERVICE.NAMESPACE.svc. With tls.clientCASecretName, add cert and keySecret.
  tlsConfig: {}

resources:
  requests: {cpu: 250m, memory: 512Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Otherwise each start would open the log's files to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
