{{/* Is not empty if producers choose among the pods, from .Values. */}}
{{- define "logplayer.hasNodes" -}}
{{- if or .pool.enabled (hasPrefix "kafka://" (default "" .log.url)) }}true{{ end -}}
{{- end -}}

{{/* Refuses a pool that would split its data, or whose pods could not drain, from .Values. */}}
{{- define "logplayer.checkPool" -}}
{{- if or .log.url (ne .log.name "main") -}}
  {{- fail "Each node of a pool keeps a log that is named after its pod. Remove log.url and log.name" -}}
{{- end -}}
{{- if .sources -}}
  {{- fail "Every node of a pool would follow the same source. Give sources a release of their own" -}}
{{- end -}}
{{- range .targets -}}
  {{- if or (hasPrefix "bolt://" .url) (hasPrefix "delta://" .url) -}}
    {{- fail (printf "Target %q would be another store in each pod of the pool. Use one that all reach, such as delta+s3://" .name) -}}
  {{- end -}}
{{- end -}}
{{- if gt (int .pool.minNodes) (int .pool.maxNodes) -}}
  {{- fail "pool.minNodes is above pool.maxNodes. Lower it, or raise that" -}}
{{- end -}}
{{- if not (or (dig "requests" "cpu" "" .resources) (dig "limits" "cpu" "" .resources)) -}}
  {{- fail "pool.cpuPercent is a share of resources.requests.cpu. Set that" -}}
{{- end -}}
{{- $drain := .pool.drain -}}
{{- $mayDrain := not (or .tokens $drain.token) -}}
{{- range .tokens -}}
  {{- if and (eq .name $drain.token) (has "admin" .rights) }}{{ $mayDrain = true }}{{ end -}}
{{- end -}}
{{- if not $mayDrain -}}
  {{- fail "A pod's drain would be refused. Set pool.drain.token to the name of one of tokens that has the right admin" -}}
{{- end -}}
{{- if ne (empty .tls.clientCASecretName) (empty $drain.clientSecretName) -}}
  {{- fail "A pod's drain needs a client certificate just when the daemon asks for one. Set both pool.drain.clientSecretName and tls.clientCASecretName, or neither" -}}
{{- end -}}
{{- $interval := 0 -}}
{{- range regexFindAll "[0-9]+[hms]" .serviceMonitor.interval -1 -}}
  {{- $interval = add $interval (mul (regexFind "[0-9]+" . | atoi) (get (dict "h" 3600 "m" 60 "s" 1) (regexFind "[hms]" .))) -}}
{{- end -}}
{{- if and .serviceMonitor.enabled (le (int $drain.lingerSeconds) (int $interval)) -}}
  {{- fail "Prometheus could miss the end of a drain, and raise a false alarm. Set pool.drain.lingerSeconds above serviceMonitor.interval" -}}
{{- end -}}
{{- end -}}

{{/* The pre-stop hook's command. The image has no shell. */}}
{{- define "logplayer.drain" -}}
{{- $drain := .Values.pool.drain -}}
- /usr/bin/logplayer
- drain
- --addr=127.0.0.1:7600
- --timeout={{ int $drain.timeoutSeconds }}s
- --linger={{ int $drain.lingerSeconds }}s
{{- if .Values.tls.secretName }}
# It trusts just the daemon's own certificate, so the Secret needs no authority.
- --tls-ca=/credentials/tls.crt
- --tls-server-name={{ $drain.serverName | default (printf "%s.%s.svc" (include "logplayer.name" .) .Release.Namespace) }}
{{- end }}
{{- if $drain.clientSecretName }}
- --tls-cert=/credentials/drain.crt
- --tls-key=/credentials/drain.key
{{- end }}
{{- with $drain.token }}
- --token-file=/credentials/token-{{ . }}
{{- end }}
{{- end -}}
