# Prometheus rules; see docs/monitoring.md. Only the first depends on the scrape job's name.
groups:
  - name: segment-service
    rules:
      - alert: SegmentServerDown
        expr: up{job="segment-service"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          cure: Check the process, and that the scrape's token is valid.

      - alert: SegmentServerNotReady
        expr: segment_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot issue IDs"
          cure: Bring a store back. The server recovers by itself.

      - alert: SegmentStoreDown
        expr: segment_store_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.store }}"
          cure: Bring the store back. Do not restart servers meanwhile, or their buffers are lost.

      - alert: SegmentStoreRewound
        # A time, since increase() misses a rewind that a server finds before its first scrape.
        expr: time() - segment_store_last_rewind_timestamp_seconds < 3600 and segment_store_rewinds_total > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.store }} went back in time, and its counters skipped ahead"
          cure: Compare each counter with the highest ID in use, and run `tag advance` if it is lower.

      - alert: SegmentLoadsFailing
        expr: increase(segment_load_failures_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to load tag {{ $labels.tag }}"
          cure: The dashboard and `doctor` give the cause.

      - alert: SegmentBufferRunningOut
        expr: segment_buffered_seconds < 300 and increase(segment_load_failures_total[1m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Tag {{ $labels.tag }} runs out on {{ $labels.instance }} within 5 minutes"
          cure: Bring a store back now.

      - alert: SegmentRequestsWaiting
        expr: rate(segment_waits_total[5m]) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Requests for tag {{ $labels.tag }} wait for the store"
          cure: Raise the tag's step, or max_step.

      - alert: SegmentCeilingNear
        expr: max by (job, tag) (segment_ceiling_used_ratio) > 0.8
        labels: {severity: warning}
        annotations:
          summary: "Tag {{ $labels.tag }} is above 80% of its ceiling"
          cure: Widen the column that holds the IDs, then run `tag set --ceiling`.

      - alert: SegmentCeilingReached
        expr: min by (job, tag) (segment_headroom_ids) == 0
        labels: {severity: critical}
        annotations:
          summary: "Tag {{ $labels.tag }} has only its buffered IDs left"
          cure: Run `tag set --ceiling`.

      - alert: SegmentWorkerLeaseFailing
        expr: segment_snowflake_failing == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot renew the lease of {{ $labels.generator }}"
          cure: The dashboard and the log give the cause.

      - alert: SegmentWorkerLeaseLost
        expr: segment_snowflake_lease_seconds <= 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} issues no Snowflakes from {{ $labels.generator }}"
          cure: The dashboard and the log give the cause.

      - alert: SegmentClockWentBack
        expr: increase(segment_snowflake_clock_rollbacks_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} went back"
          cure: Let NTP slew the clock instead of stepping it.

      - alert: SegmentTokensStale
        expr: segment_tokens_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not see new or revoked tokens"
          cure: Bring the home store back.
