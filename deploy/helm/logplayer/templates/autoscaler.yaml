{{- with .Values.pool }}{{ if .enabled -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "logplayer.metadata" $ | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: {{ include "logplayer.name" $ }}}
  minReplicas: {{ .minNodes }}
  maxReplicas: {{ .maxNodes }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ .cpuPercent }}}}
  behavior: {{ toJson .behavior }}
{{- end }}{{ end }}
