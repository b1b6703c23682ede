{{/* A StatefulSet's name must leave room for a hash within a label's 63 bytes. */}}
{{- define "logplayer.name" -}}
{{- $name := ternary .Release.Name (printf "%s-logplayer" .Release.Name) (contains "logplayer" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{/* The headless Service. */}}
{{- define "logplayer.nodes" -}}
{{- include "logplayer.name" . }}-nodes
{{- end -}}

{{- define "logplayer.selector" -}}
app.kubernetes.io/name: logplayer
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "logplayer.metadata" -}}
name: {{ include "logplayer.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "logplayer.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}
