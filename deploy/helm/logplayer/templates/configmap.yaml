apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "logplayer.metadata" . | nindent 2 }}
data:
  logplayer.yaml: |
    {{- include "logplayer.config" . | nindent 4 }}
