# Prometheus rules for a scrape job named braid. docs/operations.md says what to do about each.
groups:
  - name: braid
    rules:
      - alert: BraidReplicaDown
        expr: up{job="braid"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes. See its log."

      - alert: BraidControlAbsent
        expr: absent(braid_kafka_reachable)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of control is scraped, so a pipeline could stall unnoticed."

      - alert: BraidKafkaUnreachable
        expr: max(braid_kafka_reachable) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Braid cannot read from Kafka."

      - alert: BraidUnitStopped
        expr: max by (pipeline, unit) (braid_unit_state{state=~"failed|retrying"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "An error stops {{ $labels.unit }}. `braid status {{ $labels.pipeline }}` has its cause and fix."

      - alert: BraidPipelineStalled
        expr: max by (pipeline) (braid_pipeline_state{state=~"stalled|starting"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica runs a part of {{ $labels.pipeline }}. `braid status {{ $labels.pipeline }}` says which."

      # What neither BraidUnitStopped nor BraidDeadLetters explains.
      - alert: BraidPipelineDegraded
        expr: |
          max by (pipeline) (braid_pipeline_state{state=~"degraded|failed"}) == 1
            unless on (pipeline) (braid_unit_problem or braid_dead_letters > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A table or view stands still. `braid status {{ $labels.pipeline }}` has the cause and fix."

      - alert: BraidDeadLetters
        expr: sum by (pipeline, unit) (braid_dead_letters) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.unit }} has parked {{ $value }} records. `braid deadletters {{ $labels.pipeline }}` lists them."

      - alert: BraidLagging
        expr: |
          sum by (pipeline, unit) (braid_lag_records) > 100000
            unless on (pipeline) braid_unit_state{state="loading"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.unit }} of {{ $labels.pipeline }} is {{ $value | humanize }} offsets behind."

      - alert: BraidSlowDelivery
        expr: histogram_quantile(0.9, sum by (pipeline, unit, le) (rate(braid_commit_to_sink_seconds_bucket[5m]))) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Changes take over a minute to reach {{ $labels.unit }} of {{ $labels.pipeline }}."

      # Set this well below the free space of the database's disk.
      - alert: BraidLogHeld
        expr: max by (pipeline, unit) (braid_retained_log_bytes) > 5 * 2^30
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "PostgreSQL keeps {{ $value | humanize1024 }}B of WAL for {{ $labels.unit }} of {{ $labels.pipeline }}."
