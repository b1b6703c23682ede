# promtool test rules alerts_test.yaml. A series has one value a minute.
rule_files: [alerts.yaml]
tests:
  - name: "LogPlayerDown: other jobs do not count"
    interval: 1m
    input_series:
      - {series: 'up{job="logplayer", instance="a"}', values: 1 1 0x9}
      - {series: 'up{job="node", instance="b"}', values: 0x11}
    alert_rule_test:
      - {eval_time: 2m, alertname: LogPlayerDown, exp_alerts: []}
      - eval_time: 3m
        alertname: LogPlayerDown
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical}
            exp_annotations:
              summary: The daemon does not answer scrapes
              description: "Look at its log, and try: logplayer status"
              runbook_url: docs/runbook.md#the-daemon-is-down

  - name: "LogPlayerLogFailing: a blip passes"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_up{job="logplayer", instance="a"}', values: 1 0 1 0x9}
    alert_rule_test:
      - {eval_time: 1m, alertname: LogPlayerLogFailing, exp_alerts: []}
      - {eval_time: 3m, alertname: LogPlayerLogFailing, exp_alerts: []}
      - eval_time: 4m
        alertname: LogPlayerLogFailing
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical}
            exp_annotations:
              summary: The log is out of reach or takes no appends
              description: "For the cause: logplayer status"
              runbook_url: docs/runbook.md#the-log-takes-no-appends

  - name: "LogPlayerLogFull: a log at its limit is well while it can be trimmed"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_size_bytes{job="logplayer", instance="a"}', values: 100x9}
      - {series: 'logplayer_log_max_bytes{job="logplayer", instance="a"}', values: 100x9}
      - {series: 'logplayer_log_held_bytes{job="logplayer", instance="a"}', values: 10x4 96x4}
    alert_rule_test:
      - {eval_time: 4m, alertname: LogPlayerLogFull, exp_alerts: []}
      - eval_time: 6m
        alertname: LogPlayerLogFull
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical}
            exp_annotations:
              summary: Holds have filled the log, or nearly
              description: "For who holds it: logplayer status"
              runbook_url: docs/runbook.md#the-log-is-full

  - name: "LogPlayerLogFull: a small log fills before 95%"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_max_bytes{job="logplayer", instance="a"}', values: 100x9}
      - {series: 'logplayer_log_held_bytes{job="logplayer", instance="a"}', values: 90x9}
      - {series: 'logplayer_log_until_full_seconds{job="logplayer", instance="a"}', values: 120 60 0x7}
    alert_rule_test:
      - {eval_time: 1m, alertname: LogPlayerLogFull, exp_alerts: []}
      - eval_time: 3m
        alertname: LogPlayerLogFull
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical}
            exp_annotations:
              summary: Holds have filled the log, or nearly
              description: "For who holds it: logplayer status"
              runbook_url: docs/runbook.md#the-log-is-full

  - name: "LogPlayerLogFilling: it grows"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_max_bytes{job="logplayer", instance="a"}', values: 1000x40}
      - {series: 'logplayer_log_held_bytes{job="logplayer", instance="a"}', values: 0+10x40}
    alert_rule_test:
      - {eval_time: 25m, alertname: LogPlayerLogFilling, exp_alerts: []}
      - eval_time: 31m
        alertname: LogPlayerLogFilling
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning}
            exp_annotations:
              summary: Holds keep 80% of the log, or will within four hours
              description: "For who holds it: logplayer status"
              runbook_url: docs/runbook.md#the-log-is-full

  - name: "LogPlayerLogFilling: it stands at a half"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_max_bytes{job="logplayer", instance="a"}', values: 1000x40}
      - {series: 'logplayer_log_held_bytes{job="logplayer", instance="a"}', values: 500x40}
    alert_rule_test:
      - {eval_time: 31m, alertname: LogPlayerLogFilling, exp_alerts: []}

  - name: "LogPlayerLogFilling: it stands at 85%"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_max_bytes{job="logplayer", instance="a"}', values: 1000x40}
      - {series: 'logplayer_log_held_bytes{job="logplayer", instance="a"}', values: 850x40}
    alert_rule_test:
      - eval_time: 31m
        alertname: LogPlayerLogFilling
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning}
            exp_annotations:
              summary: Holds keep 80% of the log, or will within four hours
              description: "For who holds it: logplayer status"
              runbook_url: docs/runbook.md#the-log-is-full

  - name: "LogPlayerTargetHalted: only the halted one"
    interval: 1m
    input_series:
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="kv", state="halted"}', values: 0 0 1x5}
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="other", state="halted"}', values: 0x7}
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="other", state="live"}', values: 1x7}
    alert_rule_test:
      - {eval_time: 2m, alertname: LogPlayerTargetHalted, exp_alerts: []}
      - eval_time: 3m
        alertname: LogPlayerTargetHalted
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical, target: kv, state: halted}
            exp_annotations:
              summary: Target kv is halted
              description: "For the cause and the command that fixes it: logplayer status"
              runbook_url: docs/runbook.md#a-target-is-halted

  - name: "LogPlayerTargetSuspended: a restart passes"
    interval: 1m
    input_series:
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="kv", state="suspended"}', values: 0 1 0 1x5}
      - {series: 'logplayer_log_last_index{job="logplayer", instance="a"}', values: 7x8}
    alert_rule_test:
      - {eval_time: 1m, alertname: LogPlayerTargetSuspended, exp_alerts: []}
      - {eval_time: 4m, alertname: LogPlayerTargetSuspended, exp_alerts: []}
      - eval_time: 5m
        alertname: LogPlayerTargetSuspended
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical, target: kv, state: suspended}
            exp_annotations:
              summary: Target kv cannot be reached, or its store fails
              description: "For the cause: logplayer status"
              runbook_url: docs/runbook.md#a-shard-is-down

  - name: "LogPlayerTargetSuspended: a log that is out of reach has its own alert"
    interval: 1m
    input_series:
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="kv", state="suspended"}', values: 1x8}
    alert_rule_test:
      - {eval_time: 5m, alertname: LogPlayerTargetSuspended, exp_alerts: []}

  - name: "LogPlayerTargetFlapping: old failures do not count"
    interval: 1m
    input_series:
      - {series: 'logplayer_target_failures_total{job="logplayer", instance="a", target="kv"}', values: 50x20 52+2x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: LogPlayerTargetFlapping, exp_alerts: []}
      - eval_time: 35m
        alertname: LogPlayerTargetFlapping
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning, target: kv}
            exp_annotations:
              summary: Target kv keeps failing and coming back
              description: "For its last error: logplayer status"
              runbook_url: docs/runbook.md#a-shard-is-down

  - name: "LogPlayerTargetBehind: a stopped target has its own alert"
    interval: 1m
    input_series:
      - {series: 'logplayer_target_pending_age_seconds{job="logplayer", instance="a", target="kv"}', values: 1 1 90x9}
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="kv", state="recovering"}', values: 1x11}
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="kv", state="live"}', values: 0x11}
      - {series: 'logplayer_target_pending_age_seconds{job="logplayer", instance="a", target="down"}', values: 900x11}
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="down", state="recovering"}', values: 0x11}
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="down", state="suspended"}', values: 1x11}
    alert_rule_test:
      - {eval_time: 6m, alertname: LogPlayerTargetBehind, exp_alerts: []}
      - eval_time: 7m
        alertname: LogPlayerTargetBehind
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning, target: kv}
            exp_annotations:
              summary: Target kv is over a minute behind
              description: "For whether it is gaining: logplayer status"
              runbook_url: docs/runbook.md#a-target-is-behind

  - name: "LogPlayerTargetPaused: an hour of work passes"
    interval: 1m
    input_series:
      - {series: 'logplayer_target_state{job="logplayer", instance="a", target="kv", state="paused"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 59m, alertname: LogPlayerTargetPaused, exp_alerts: []}
      - eval_time: 60m
        alertname: LogPlayerTargetPaused
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning, target: kv, state: paused}
            exp_annotations:
              summary: Target kv has been paused for an hour
              description: "To go on: logplayer target resume kv"
              runbook_url: docs/runbook.md#a-shard-is-down

  - name: "LogPlayerSourceHalted: one that was dropped does not count"
    interval: 1m
    input_series:
      - {series: 'logplayer_source_state{job="logplayer", instance="a", source="shop", state="halted"}', values: 0 0 1x5}
      - {series: 'logplayer_source_state{job="logplayer", instance="a", source="shop", state="dropped"}', values: 1 1 0x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: LogPlayerSourceHalted, exp_alerts: []}
      - {eval_time: 2m, alertname: LogPlayerSourceHalted, exp_alerts: []}
      - eval_time: 3m
        alertname: LogPlayerSourceHalted
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical, source: shop, state: halted}
            exp_annotations:
              summary: Source shop has halted
              description: "For the cause and the command that fixes it: logplayer status"
              runbook_url: docs/runbook.md#a-source-has-halted

  - name: "LogPlayerSourceSuspended: a restart of the server passes"
    interval: 1m
    input_series:
      - {series: 'logplayer_source_state{job="logplayer", instance="a", source="shop", state="suspended"}', values: 0 1 0 1x5}
      - {series: 'logplayer_source_state{job="logplayer", instance="a", source="shop", state="live"}', values: 1 0 1 0x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: LogPlayerSourceSuspended, exp_alerts: []}
      - {eval_time: 4m, alertname: LogPlayerSourceSuspended, exp_alerts: []}
      - eval_time: 5m
        alertname: LogPlayerSourceSuspended
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical, source: shop, state: suspended}
            exp_annotations:
              summary: Source shop cannot follow its database
              description: "For the cause: logplayer status"
              runbook_url: docs/runbook.md#a-source-is-suspended

  - name: "LogPlayerSourceAtRisk: one scrape passes"
    interval: 1m
    input_series:
      - {series: 'logplayer_source_at_risk{job="logplayer", instance="a", source="shop"}', values: 0 1 0 1x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: LogPlayerSourceAtRisk, exp_alerts: []}
      - eval_time: 4m
        alertname: LogPlayerSourceAtRisk
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical, source: shop}
            exp_annotations:
              summary: The server of source shop may soon drop what the log lacks
              description: "Raise its retention. For what holds the source up: logplayer status"
              runbook_url: docs/runbook.md#a-source-is-suspended

  - name: "LogPlayerSourceBehind: a large transaction passes"
    interval: 1m
    input_series:
      - {series: 'logplayer_source_lag_bytes{job="logplayer", instance="a", source="shop"}', values: 2000000000x5 1000000000x14 1073741824x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: LogPlayerSourceBehind, exp_alerts: []}
      - {eval_time: 20m, alertname: LogPlayerSourceBehind, exp_alerts: []}
      - eval_time: 31m
        alertname: LogPlayerSourceBehind
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning, source: shop}
            exp_annotations:
              summary: Source shop is over 1 GiB of WAL behind
              description: "Its server keeps that WAL. For a copy or a full log that holds it up: logplayer status"
              runbook_url: docs/runbook.md#a-source-is-suspended

  - name: "LogPlayerTableDiverged: one among many"
    interval: 1m
    input_series:
      - {series: 'logplayer_source_tables{job="logplayer", instance="a", source="shop", state="diverged"}', values: 0x4 1x4}
      - {series: 'logplayer_source_tables{job="logplayer", instance="a", source="shop", state="live"}', values: 1000x4 999x4}
    alert_rule_test:
      - {eval_time: 4m, alertname: LogPlayerTableDiverged, exp_alerts: []}
      - eval_time: 6m
        alertname: LogPlayerTableDiverged
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical, source: shop, state: diverged}
            exp_annotations:
              summary: Targets may differ from a table of source shop
              description: "For the table and the command that fixes it: logplayer status"
              runbook_url: docs/runbook.md#a-table-has-diverged

  - name: "LogPlayerTableDiverged: an incomplete table counts"
    interval: 1m
    input_series:
      - {series: 'logplayer_source_tables{job="logplayer", instance="a", source="shop", state="incomplete"}', values: 1x4}
    alert_rule_test:
      - eval_time: 2m
        alertname: LogPlayerTableDiverged
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical, source: shop, state: incomplete}
            exp_annotations:
              summary: Targets may differ from a table of source shop
              description: "For the table and the command that fixes it: logplayer status"
              runbook_url: docs/runbook.md#a-table-has-diverged

  - name: "LogPlayerTableRepairing: only a repair that lasts"
    interval: 1m
    input_series:
      - {series: 'logplayer_source_tables{job="logplayer", instance="a", source="shop", state="repairing"}', values: 1x30 0 1x70}
    alert_rule_test:
      - {eval_time: 30m, alertname: LogPlayerTableDiverged, exp_alerts: []}
      - {eval_time: 70m, alertname: LogPlayerTableRepairing, exp_alerts: []}
      - eval_time: 95m
        alertname: LogPlayerTableRepairing
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning, source: shop, state: repairing}
            exp_annotations:
              summary: Targets show an old state of a table of source shop
              description: "For the table and how far its copy is: logplayer status"
              runbook_url: docs/runbook.md#a-table-is-repairing

  - name: "LogPlayerTableRefused: one that is soon fixed passes"
    interval: 1m
    input_series:
      - {series: 'logplayer_source_tables{job="logplayer", instance="a", source="shop", state="refused"}', values: 1 1 0x4 2x9}
      - {series: 'logplayer_source_tables{job="logplayer", instance="a", source="shop", state="waiting"}', values: 3x16}
    alert_rule_test:
      - {eval_time: 1m, alertname: LogPlayerTableRefused, exp_alerts: []}
      - {eval_time: 6m, alertname: LogPlayerTableRefused, exp_alerts: []}
      - eval_time: 12m
        alertname: LogPlayerTableRefused
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: critical, source: shop, state: refused}
            exp_annotations:
              summary: A table of source shop is not followed
              description: "For the table and the statement that fixes it: logplayer status"
              runbook_url: docs/runbook.md#a-table-is-refused

  - name: "LogPlayerReloadRefused: until it is fixed"
    interval: 1m
    input_series:
      - {series: 'logplayer_config_last_reload_successful{job="logplayer", instance="a"}', values: 1 0x7 1}
    alert_rule_test:
      - {eval_time: 5m, alertname: LogPlayerReloadRefused, exp_alerts: []}
      - eval_time: 6m
        alertname: LogPlayerReloadRefused
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning}
            exp_annotations:
              summary: The config was refused, and the next start will fail on it
              description: "For the cause: logplayer status"
              runbook_url: docs/runbook.md#a-reload-was-refused
      - {eval_time: 9m, alertname: LogPlayerReloadRefused, exp_alerts: []}

  - name: "LogPlayerCertificateEnding: it ends in 14 days and 10 minutes"
    interval: 1m
    input_series:
      - {series: 'logplayer_certificate_expiry_timestamp_seconds{job="logplayer", instance="a"}', values: 1210200x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: LogPlayerCertificateEnding, exp_alerts: []}
      - eval_time: 16m
        alertname: LogPlayerCertificateEnding
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning}
            exp_annotations:
              summary: The daemon's certificate ends within 14 days
              description: Replace the files of tls.cert and tls.key.
              runbook_url: docs/runbook.md#a-certificate-is-ending

  - name: "LogPlayerLimitReached: one burst passes, and buffered_bytes never counts"
    interval: 1m
    input_series:
      - {series: 'logplayer_limit_reached_total{job="logplayer", instance="a", limit="streams"}', values: 0 9x19 10+1x20}
      - {series: 'logplayer_limit_reached_total{job="logplayer", instance="a", limit="buffered_bytes"}', values: 0+100x40}
    alert_rule_test:
      - {eval_time: 4m, alertname: LogPlayerLimitReached, exp_alerts: []}
      - {eval_time: 15m, alertname: LogPlayerLimitReached, exp_alerts: []}
      - eval_time: 35m
        alertname: LogPlayerLimitReached
        exp_alerts:
          - exp_labels: {job: logplayer, instance: a, severity: warning, limit: streams}
            exp_annotations:
              summary: Clients keep running into limits.streams
              description: Ease the load, or raise the limit.
              runbook_url: docs/runbook.md#a-limit-is-reached

  - name: "LogPlayerNoWriter: a takeover passes, and another log's writer does not count"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_role{job="logplayer", instance="a", log="main", role="writer"}', values: 1 1 stale}
      - {series: 'logplayer_log_role{job="logplayer", instance="b", log="main", role="writer"}', values: 0 0 0 1 1 0x5}
      - {series: 'logplayer_log_role{job="logplayer", instance="b", log="main", role="standby"}', values: 1 1 1 0 0 1x5}
      - {series: 'logplayer_log_role{job="logplayer", instance="c", log="other", role="writer"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: LogPlayerNoWriter, exp_alerts: []}
      - {eval_time: 3m, alertname: LogPlayerNoWriter, exp_alerts: []}
      - eval_time: 6m
        alertname: LogPlayerNoWriter
        exp_alerts:
          - exp_labels: {job: logplayer, log: main, severity: critical}
            exp_annotations:
              summary: Log main has standbys and no writer
              description: "Nothing can be appended. For the cause, on a standby: logplayer doctor"
              runbook_url: docs/runbook.md#a-kafka-log-has-no-writer

  - name: "LogPlayerDrainUnfinished: it hangs, and then ends"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", state="draining"}', values: 0 1x19 0x9}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", state="drained"}', values: 0x20 1x9}
    alert_rule_test:
      - {eval_time: 15m, alertname: LogPlayerDrainUnfinished, exp_alerts: []}
      - {eval_time: 24m, alertname: LogPlayerDrainUnfinished, exp_alerts: []}
      - eval_time: 17m
        alertname: LogPlayerDrainUnfinished
        exp_alerts:
          - exp_labels: {job: logplayer, log: node-1, severity: critical}
            exp_annotations:
              summary: Log node-1 is not drained, so targets may lack some of it
              description: "Keep its volume. Start its daemon if that is gone, and run: logplayer drain"
              runbook_url: docs/runbook.md#a-drain-did-not-finish

  - name: "LogPlayerDrainUnfinished: the pod is killed, and hours later comes back at another address"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", pool="p", state="draining"}', values: 0 1 stale}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", pool="p", state="drained"}', values: 0 0 stale}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="b", log="node-1", pool="p", state="draining"}', values: _x180 0x30}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="b", log="node-1", pool="p", state="drained"}', values: _x180 0x30}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="c", log="node-0", pool="p", state="draining"}', values: 0x210}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="c", log="node-0", pool="p", state="drained"}', values: 0x210}
    alert_rule_test:
      - {eval_time: 10m, alertname: LogPlayerDrainUnfinished, exp_alerts: []}
      - {eval_time: 182m, alertname: LogPlayerDrainUnfinished, exp_alerts: []}
      - {eval_time: 210m, alertname: LogPlayerDrainUnfinished, exp_alerts: []}
      - eval_time: 17m
        alertname: LogPlayerDrainUnfinished
        exp_alerts:
          - exp_labels: {job: logplayer, log: node-1, severity: critical}
            exp_annotations:
              summary: Log node-1 is not drained, so targets may lack some of it
              description: "Keep its volume. Start its daemon if that is gone, and run: logplayer drain"
              runbook_url: docs/runbook.md#a-drain-did-not-finish
      - eval_time: 179m
        alertname: LogPlayerDrainUnfinished
        exp_alerts:
          - exp_labels: {job: logplayer, log: node-1, severity: critical}
            exp_annotations:
              summary: Log node-1 is not drained, so targets may lack some of it
              description: "Keep its volume. Start its daemon if that is gone, and run: logplayer drain"
              runbook_url: docs/runbook.md#a-drain-did-not-finish

  - name: "LogPlayerDrainUnfinished: the daemon is killed, and has no label pool"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", state="draining"}', values: 0 1 stale}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", state="drained"}', values: 0 0 stale}
    alert_rule_test:
      - eval_time: 1h
        alertname: LogPlayerDrainUnfinished
        exp_alerts:
          - exp_labels: {job: logplayer, log: node-1, severity: critical}
            exp_annotations:
              summary: Log node-1 is not drained, so targets may lack some of it
              description: "Keep its volume. Start its daemon if that is gone, and run: logplayer drain"
              runbook_url: docs/runbook.md#a-drain-did-not-finish

  - name: "LogPlayerDrainUnfinished: one scrape has seen it finish"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", pool="p", state="draining"}', values: 0 1x9 0 stale}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", pool="p", state="drained"}', values: 0x10 1 stale}
    alert_rule_test:
      - {eval_time: 17m, alertname: LogPlayerDrainUnfinished, exp_alerts: []}
      - {eval_time: 30m, alertname: LogPlayerDrainUnfinished, exp_alerts: []}
      - {eval_time: 3h, alertname: LogPlayerDrainUnfinished, exp_alerts: []}

  - name: "LogPlayerDrainUnfinished: a node of a pool goes with no drain, and a lone daemon may"
    interval: 1m
    input_series:
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", pool="p", state="draining"}', values: 0 0 stale}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="a", log="node-1", pool="p", state="drained"}', values: 0 0 stale}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="c", log="main", state="draining"}', values: 0 0 stale}
      - {series: 'logplayer_log_drain_state{job="logplayer", instance="c", log="main", state="drained"}', values: 0 0 stale}
    alert_rule_test:
      - {eval_time: 16m, alertname: LogPlayerDrainUnfinished, exp_alerts: []}
      - eval_time: 18m
        alertname: LogPlayerDrainUnfinished
        exp_alerts:
          - exp_labels: {job: logplayer, log: node-1, severity: critical}
            exp_annotations:
              summary: Log node-1 is not drained, so targets may lack some of it
              description: "Keep its volume. Start its daemon if that is gone, and run: logplayer drain"
              runbook_url: docs/runbook.md#a-drain-did-not-finish

  - name: "LogPlayerRetentionNear: a target that keeps up is well under a short retention too"
    interval: 1m
    input_series:
      - {series: 'logplayer_target_until_trimmed_seconds{job="logplayer", target="quick"}', values: 599x20}
      - {series: 'logplayer_target_pending_age_seconds{job="logplayer", target="quick"}', values: 1x20}
      - {series: 'logplayer_target_until_trimmed_seconds{job="logplayer", target="slow"}', values: 43500-60x9 stale}
      - {series: 'logplayer_target_pending_age_seconds{job="logplayer", target="slow"}', values: 42900+60x9 0x10}
      - {series: 'logplayer_target_until_trimmed_seconds{job="logplayer", target="ageless"}', values: 4320-60x20}
    alert_rule_test:
      - {eval_time: 5m, alertname: LogPlayerRetentionNear, exp_alerts: []}
      - {eval_time: 12m, alertname: LogPlayerRetentionNear, exp_alerts: []}
      - eval_time: 7m
        alertname: LogPlayerRetentionNear
        exp_alerts:
          - exp_labels: {job: logplayer, target: slow, severity: critical}
            exp_annotations:
              summary: Kafka may soon delete what target slow lacks
              description: "Raise the topic's retention. For the time that is left: logplayer status"
              runbook_url: docs/runbook.md#kafkas-retention-nears-a-target
      - eval_time: 14m
        alertname: LogPlayerRetentionNear
        exp_alerts:
          - exp_labels: {job: logplayer, target: ageless, severity: critical}
            exp_annotations:
              summary: Kafka may soon delete what target ageless lacks
              description: "Raise the topic's retention. For the time that is left: logplayer status"
              runbook_url: docs/runbook.md#kafkas-retention-nears-a-target
