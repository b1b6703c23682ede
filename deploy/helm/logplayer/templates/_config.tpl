{{/* Refuses, while there is still a person to tell, values that the daemon would refuse in the pod. */}}
{{- define "logplayer.check" -}}
{{- if not (or .insecure (and .tls.secretName (or .tokens .tls.clientCASecretName))) -}}
  {{- fail "The daemon would be open to the whole cluster. Set tls.secretName, with tokens or tls.clientCASecretName; or allow it with insecure: true" -}}
{{- end -}}
{{- if and .tls.clientCASecretName (not .tls.secretName) -}}
  {{- fail "tls.clientCASecretName needs tls.secretName: clients can show a certificate only over TLS" -}}
{{- end -}}
{{- range $kind, $items := dict "tokens" .tokens "targets" .targets "tables" .tables -}}
  {{- $seen := dict -}}
  {{- range $items -}}
    {{- if hasKey $seen .name }}{{ fail (printf "Two %s are named %q. Rename one" $kind .name) }}{{ end -}}
    {{- $_ := set $seen .name true -}}
  {{- end -}}
{{- end -}}
{{- range .targets -}}
  {{- if and (hasPrefix "bolt://" .url) (not (hasPrefix "/data/" (trimPrefix "bolt://" .url | clean))) -}}
    {{- fail (printf "Target %q is not on the volume, and the pod can keep nothing elsewhere. Use bolt:///data/NAME" .name) -}}
  {{- end -}}
{{- end -}}
{{- range regexFindAll "\"(ca|cert|key|file)\":\"/secrets/[^/]+" (toJson (list .log .targets)) -1 -}}
  {{- if not (has (base .) $.secrets) -}}
    {{- fail (printf "Nothing is mounted at /secrets/%s. Add %s to secrets" (base .) (base .)) -}}
  {{- end -}}
{{- end -}}
{{- if and (gt (int .replicas) 1) (not .log.url) -}}
  {{- fail "Replicas share a log, so they need log.url. For pods with a log each, set pool.enabled and pool.minNodes instead" -}}
{{- end -}}
{{- if .pool.enabled }}{{ include "logplayer.checkPool" . }}{{ end -}}
{{- end -}}

{{/* The daemon's config file. */}}
{{- define "logplayer.config" -}}
{{- $name := include "logplayer.name" . -}}
{{- with .Values -}}
{{- include "logplayer.check" . -}}
listen: ":7600"
http: ":7601"
data: /data/logplayer
{{- if .insecure }}
insecure: true
{{- end }}
{{- if .tls.secretName }}
tls:
  cert: /credentials/tls.crt
  key: /credentials/tls.key
  {{- if .tls.clientCASecretName }}
  client_ca: /credentials/client-ca.crt
  {{- end }}
{{- end }}
{{- with .tokens }}
tokens:
  {{- range . }}
  - {name: {{ quote .name }}, file: /credentials/token-{{ .name }}, rights: {{ toJson .rights }}}
  {{- end }}
{{- end }}
{{- $sections := pick . "log" "limits" "tables" "sources" "targets" | deepCopy }}
{{- if .pool.enabled }}
{{- $_ := set $sections.log "name" "${POD_NAME}" }}
pool: {first: {{ $name }}-0}
{{- end }}
{{- range $key, $value := $sections }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}
{{- end -}}
