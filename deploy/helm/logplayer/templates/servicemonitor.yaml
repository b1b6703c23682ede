{{- $monitor := .Values.serviceMonitor -}}
{{- if $monitor.enabled -}}
{{- $token := dict -}}
{{- range .Values.tokens -}}
  {{- if and (eq .name $monitor.token) (or (has "read" .rights) (has "admin" .rights)) }}{{ $token = . }}{{ end -}}
{{- end -}}
{{- if and (or .Values.tokens $monitor.token) (not $token) -}}
  {{- fail "Prometheus would be refused. Set serviceMonitor.token to the name of one of tokens that has the right read or admin" -}}
{{- end -}}
{{- if and .Values.tls.clientCASecretName (not (and $monitor.tlsConfig.cert $monitor.tlsConfig.keySecret)) -}}
  {{- fail "Prometheus would be refused. With tls.clientCASecretName, set serviceMonitor.tlsConfig.cert and keySecret" -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $metadata := include "logplayer.metadata" . | fromYaml }}
  {{- merge $metadata (dict "labels" $monitor.labels) | toYaml | nindent 2 }}
spec:
  # The job is logplayer, whatever the release is called.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "logplayer.selector" . | nindent 6 }}
      {{- if include "logplayer.hasNodes" .Values }}
      app.kubernetes.io/component: nodes
      {{- end }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitor.interval }}
      {{- if .Values.pool.enabled }}
      relabelings: [{action: replace, targetLabel: pool, replacement: {{ include "logplayer.name" . | quote }}}]
      {{- end }}
      scheme: {{ ternary "http" "https" (empty .Values.tls.secretName) }}
      {{- if .Values.tls.secretName }}
      {{- $tls := dict "serverName" (printf "%s.%s.svc" (include "logplayer.name" .) .Release.Namespace) }}
      {{- $_ := set $tls "ca" (dict "secret" (dict "name" .Values.tls.secretName "key" "ca.crt")) }}
      {{- range $key, $value := $monitor.tlsConfig }}{{ $_ := set $tls $key $value }}{{ end }}
      tlsConfig: {{ toJson $tls }}
      {{- end }}
      {{- with $token }}
      authorization: {credentials: {name: {{ quote .secretName }}, key: {{ quote .key }}}}
      {{- end }}
{{- end }}
