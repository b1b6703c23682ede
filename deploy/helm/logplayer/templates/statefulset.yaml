{{- $values := .Values -}}
{{- $pool := $values.pool -}}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $values.tls.secretName) -}}
{{- $credentials := or $values.tls.secretName $values.tokens -}}
{{- $unset := "No image is published. Build deploy/Dockerfile, push it, and set image.repository and image.tag" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "logplayer.metadata" . | nindent 2 }}
spec:
  {{- if not $pool.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  # A removed node may have entries that targets lack, and stores have a position in its log.
  persistentVolumeClaimRetentionPolicy: {whenScaled: Retain, whenDeleted: Retain}
  # In order, a pod that a bad config keeps from starting would never be replaced by the fixed one.
  podManagementPolicy: Parallel
  serviceName: {{ include (ternary "logplayer.nodes" "logplayer.name" $pool.enabled) . }}
  selector:
    matchLabels:
      {{- include "logplayer.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "logplayer.selector" . | nindent 8 }}
      annotations:
        # A changed config makes a new pod.
        checksum/config: {{ include "logplayer.config" . | sha256sum | quote }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- if $pool.enabled }}
      # The hook's time, and the usual 30 seconds to stop.
      terminationGracePeriodSeconds: {{ add $pool.drain.timeoutSeconds $pool.drain.lingerSeconds 30 }}
      {{- end }}
      securityContext: {{ toJson $values.podSecurityContext }}
      {{- range $key, $value := pick $values "serviceAccountName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: logplayer
          image: "{{ required $unset $values.image.repository }}:{{ required $unset $values.image.tag }}"
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args: [serve, --config, /etc/logplayer/logplayer.yaml, --log-format, {{ $values.logFormat }}]
          {{- if $pool.enabled }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          lifecycle:
            preStop:
              exec:
                command:
                  {{- include "logplayer.drain" . | nindent 18 }}
          {{- end }}
          {{- with $values.envSecrets }}
          envFrom:
            {{- range . }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          {{- end }}
          securityContext: {{ toJson $values.securityContext }}
          resources: {{ toJson $values.resources }}
          ports:
            - {name: grpc, containerPort: 7600}
            - {name: http, containerPort: 7601}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          # It asks about the log alone: a target that is down turns no producer away.
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/logplayer, readOnly: true}
            {{- if $credentials }}
            - {name: credentials, mountPath: /credentials, readOnly: true}
            {{- end }}
            {{- range $i, $name := $values.secrets }}
            - {name: secret-{{ $i }}, mountPath: /secrets/{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: config, configMap: {name: {{ include "logplayer.name" . }}}}
        {{- if $credentials }}
        # Only the named keys, so that an authority's own key stays out of the pod.
        - name: credentials
          projected:
            defaultMode: 0440
            sources:
              {{- with $values.tls.secretName }}
              - secret: {name: {{ quote . }}, items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]}
              {{- end }}
              {{- with $values.tls.clientCASecretName }}
              - secret: {name: {{ quote . }}, items: [{key: ca.crt, path: client-ca.crt}]}
              {{- end }}
              {{- with and $pool.enabled $pool.drain.clientSecretName }}
              - secret: {name: {{ quote . }}, items: [{key: tls.crt, path: drain.crt}, {key: tls.key, path: drain.key}]}
              {{- end }}
              {{- range $values.tokens }}
              - secret: {name: {{ quote .secretName }}, items: [{key: {{ quote .key }}, path: token-{{ .name }}}]}
              {{- end }}
        {{- end }}
        {{- range $i, $name := $values.secrets }}
        - {name: secret-{{ $i }}, secret: {secretName: {{ quote $name }}, defaultMode: 0440}}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $values.volume.size }}}}
        {{- with $values.volume.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
