apiVersion: v1
kind: Service
metadata:
  {{- include "logplayer.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "logplayer.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7600, targetPort: grpc}
    - {name: http, port: 7601, targetPort: http}
