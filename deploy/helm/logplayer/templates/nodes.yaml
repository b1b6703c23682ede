{{- if include "logplayer.hasNodes" .Values -}}
# Its DNS name stands for every pod, for producers to choose among.
apiVersion: v1
kind: Service
metadata:
  {{- $metadata := include "logplayer.metadata" . | fromYaml }}
  {{- merge (dict "name" (include "logplayer.nodes" .) "labels" (dict "app.kubernetes.io/component" "nodes")) $metadata | toYaml | nindent 2 }}
spec:
  clusterIP: None
  # A draining pod is not ready. Its streams must still find it to resume, and Prometheus to see it finish.
  publishNotReadyAddresses: true
  selector:
    {{- include "logplayer.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7600, targetPort: grpc}
    - {name: http, port: 7601, targetPort: http}
{{- end }}
