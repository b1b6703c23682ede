{{- if and .Values.pool.enabled .Values.pool.alert .Values.serviceMonitor.enabled -}}
{{- $ours := printf "namespace=%q, pool=%q" .Release.Namespace (include "logplayer.name" .) -}}
# The rule of deploy/monitoring/alerts.yaml, for this release alone.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata := include "logplayer.metadata" . | fromYaml }}
  {{- merge $metadata (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  groups:
    - name: logplayer-pool
      rules:
        - alert: LogPlayerDrainUnfinished
          expr: |
            last_over_time(max by (job, namespace, log) (last_over_time(logplayer_log_drain_state{state="draining", {{ $ours }}}[2m]))[3d:1m]) == 1
            or
            last_over_time(max by (job, namespace, log) (last_over_time(logplayer_log_drain_state{state="drained", pool!="", {{ $ours }}}[2m]))[3d:1m]) == 0
            unless on (job, namespace, log)
            logplayer_log_drain_state{state="drained", {{ $ours }}}
          for: 15m
          labels: {severity: critical}
          annotations:
            summary: Log {{ "{{ $labels.log }}" }} is not drained, so targets may lack some of it
            description: "Keep its volume. Start its daemon if that is gone, and run: logplayer drain"
            runbook_url: docs/runbook.md#a-drain-did-not-finish
{{- end }}
