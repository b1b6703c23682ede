# Alert rules for Prometheus. LogPlayerDown needs a scrape job with "logplayer" in its name.
groups:
  - name: logplayer
    rules:
      - alert: LogPlayerDown
        expr: up{job=~".*logplayer.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The daemon does not answer scrapes
          description: "Look at its log, and try: logplayer status"
          runbook_url: docs/runbook.md#the-daemon-is-down

      - alert: LogPlayerLogFailing
        expr: logplayer_log_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The log is out of reach or takes no appends
          description: "For the cause: logplayer status"
          runbook_url: docs/runbook.md#the-log-takes-no-appends

      - alert: LogPlayerLogFull
        expr: |
          logplayer_log_until_full_seconds == 0
          or
          logplayer_log_held_bytes / logplayer_log_max_bytes > 0.95
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Holds have filled the log, or nearly
          description: "For who holds it: logplayer status"
          runbook_url: docs/runbook.md#the-log-is-full

      - alert: LogPlayerLogFilling
        expr: |
          logplayer_log_held_bytes / logplayer_log_max_bytes > 0.25
          and
          predict_linear(logplayer_log_held_bytes[15m], 4 * 3600) > 0.8 * logplayer_log_max_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Holds keep 80% of the log, or will within four hours
          description: "For who holds it: logplayer status"
          runbook_url: docs/runbook.md#the-log-is-full

      - alert: LogPlayerNoWriter
        expr: |
          max by (job, namespace, log) (logplayer_log_role{role="standby"}) == 1
          unless
          max by (job, namespace, log) (logplayer_log_role{role="writer"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Log {{ $labels.log }} has standbys and no writer
          description: "Nothing can be appended. For the cause, on a standby: logplayer doctor"
          runbook_url: docs/runbook.md#a-kafka-log-has-no-writer

      - alert: LogPlayerDrainUnfinished
        # Each part takes the last that was heard of a log in three days, from whichever instance: a pod
        # may be gone, or back at another address. The second part is for a node that went with no drain.
        expr: |
          last_over_time(max by (job, namespace, log) (last_over_time(logplayer_log_drain_state{state="draining"}[2m]))[3d:1m]) == 1
          or
          last_over_time(max by (job, namespace, log) (last_over_time(logplayer_log_drain_state{state="drained", pool!=""}[2m]))[3d:1m]) == 0
          unless on (job, namespace, log)
          logplayer_log_drain_state{state="drained"}
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Log {{ $labels.log }} is not drained, so targets may lack some of it
          description: "Keep its volume. Start its daemon if that is gone, and run: logplayer drain"
          runbook_url: docs/runbook.md#a-drain-did-not-finish

      - alert: LogPlayerRetentionNear
        # The first part is for a retention of any length: over half of it is spent.
        expr: |
          logplayer_target_until_trimmed_seconds < logplayer_target_pending_age_seconds
          or
          logplayer_target_until_trimmed_seconds < 3600 unless logplayer_target_pending_age_seconds < 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Kafka may soon delete what target {{ $labels.target }} lacks
          description: "Raise the topic's retention. For the time that is left: logplayer status"
          runbook_url: docs/runbook.md#kafkas-retention-nears-a-target

      - alert: LogPlayerTargetHalted
        expr: logplayer_target_state{state="halted"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Target {{ $labels.target }} is halted
          description: "For the cause and the command that fixes it: logplayer status"
          runbook_url: docs/runbook.md#a-target-is-halted

      - alert: LogPlayerTargetSuspended
        expr: |
          logplayer_target_state{state="suspended"} == 1
          and ignoring (target, state)
          logplayer_log_last_index
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Target {{ $labels.target }} cannot be reached, or its store fails
          description: "For the cause: logplayer status"
          runbook_url: docs/runbook.md#a-shard-is-down

      - alert: LogPlayerTargetFlapping
        expr: increase(logplayer_target_failures_total[15m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} keeps failing and coming back
          description: "For its last error: logplayer status"
          runbook_url: docs/runbook.md#a-shard-is-down

      - alert: LogPlayerTargetBehind
        expr: |
          logplayer_target_pending_age_seconds >= 60
          and ignoring (state)
          logplayer_target_state{state=~"live|recovering"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} is over a minute behind
          description: "For whether it is gaining: logplayer status"
          runbook_url: docs/runbook.md#a-target-is-behind

      - alert: LogPlayerTargetPaused
        expr: logplayer_target_state{state="paused"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Target {{ $labels.target }} has been paused for an hour
          description: "To go on: logplayer target resume {{ $labels.target }}"
          runbook_url: docs/runbook.md#a-shard-is-down

      - alert: LogPlayerSourceHalted
        expr: logplayer_source_state{state="halted"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Source {{ $labels.source }} has halted
          description: "For the cause and the command that fixes it: logplayer status"
          runbook_url: docs/runbook.md#a-source-has-halted

      - alert: LogPlayerSourceSuspended
        expr: logplayer_source_state{state="suspended"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Source {{ $labels.source }} cannot follow its database
          description: "For the cause: logplayer status"
          runbook_url: docs/runbook.md#a-source-is-suspended

      - alert: LogPlayerSourceBehind
        expr: logplayer_source_lag_bytes >= 2 ^ 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Source {{ $labels.source }} is over 1 GiB of WAL behind
          description: "Its server keeps that WAL. For a copy or a full log that holds it up: logplayer status"
          runbook_url: docs/runbook.md#a-source-is-suspended

      - alert: LogPlayerSourceAtRisk
        expr: logplayer_source_at_risk == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The server of source {{ $labels.source }} may soon drop what the log lacks
          description: "Raise its retention. For what holds the source up: logplayer status"
          runbook_url: docs/runbook.md#a-source-is-suspended

      - alert: LogPlayerTableDiverged
        expr: logplayer_source_tables{state=~"diverged|incomplete"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Targets may differ from a table of source {{ $labels.source }}
          description: "For the table and the command that fixes it: logplayer status"
          runbook_url: docs/runbook.md#a-table-has-diverged

      - alert: LogPlayerTableRepairing
        expr: logplayer_source_tables{state="repairing"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Targets show an old state of a table of source {{ $labels.source }}
          description: "For the table and how far its copy is: logplayer status"
          runbook_url: docs/runbook.md#a-table-is-repairing

      - alert: LogPlayerTableRefused
        expr: logplayer_source_tables{state="refused"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A table of source {{ $labels.source }} is not followed
          description: "For the table and the statement that fixes it: logplayer status"
          runbook_url: docs/runbook.md#a-table-is-refused

      - alert: LogPlayerReloadRefused
        expr: logplayer_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config was refused, and the next start will fail on it
          description: "For the cause: logplayer status"
          runbook_url: docs/runbook.md#a-reload-was-refused

      - alert: LogPlayerCertificateEnding
        expr: logplayer_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The daemon's certificate ends within 14 days
          description: Replace the files of tls.cert and tls.key.
          runbook_url: docs/runbook.md#a-certificate-is-ending

      - alert: LogPlayerLimitReached
        # At buffered_bytes producers are only slowed, which is no fault.
        expr: rate(logplayer_limit_reached_total{limit!="buffered_bytes"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Clients keep running into limits.{{ $labels.limit }}
          description: Ease the load, or raise the limit.
          runbook_url: docs/runbook.md#a-limit-is-reached
