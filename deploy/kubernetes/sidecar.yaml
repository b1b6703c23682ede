# LogPlayer beside an application, which appends over loopback. Nothing outside the pod can reach
# the daemon, so it needs no TLS or token. Each pod has a log of its own. Needs Kubernetes 1.29.
#
# Replace the two images and the target, then: kubectl apply -f sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-logplayer
data:
  logplayer.yaml: |
    listen: 127.0.0.1:7600
    http: 127.0.0.1:7601
    data: /data/logplayer
    log:
      name: shop
      max_bytes: 4GiB
    targets:
      - {name: kv, url: "grpc://kv:7700"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: shop
spec:
  # A store keeps one position for each log name, so a second replica needs a config with another.
  replicas: 1
  serviceName: shop
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: logplayer
          # This makes it a sidecar: it serves before the application starts, and stops after it.
          restartPolicy: Always
          image: registry.example/logplayer:1.0.0
          args: [serve, --config, /etc/logplayer/logplayer.yaml, --log-format, json]
          # The kubelet's HTTP probes cannot reach loopback. This one passes while targets are down.
          startupProbe:
            exec: {command: [/usr/bin/logplayer, status, --json, --addr, "127.0.0.1:7600"]}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            exec: {command: [/usr/bin/logplayer, status, --json, --addr, "127.0.0.1:7600"]}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: log, mountPath: /data}
            - {name: config, mountPath: /etc/logplayer, readOnly: true}
      containers:
        - name: shop
          image: registry.example/shop:1.0.0
          env:
            - {name: LOGPLAYER_ADDR, value: "127.0.0.1:7600"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - {name: config, configMap: {name: shop-logplayer}}
  volumeClaimTemplates:
    - metadata: {name: log}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 5Gi}}
