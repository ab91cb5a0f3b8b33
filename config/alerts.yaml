# Prometheus rules; see docs/monitoring.md. Only the first depends on the scrape job's name.
# Scrape with a token from `segment-service token create --read-only`.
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

      - alert: SegmentKindUnavailable
        expr: segment_can_issue == 0 and ignoring (kind) segment_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is ready, but cannot issue {{ $labels.kind }} IDs"
          cure: The dashboard and `doctor` give the cause.

      - alert: SegmentWorkerSilent
        expr: segment_workers < segment_workers_configured
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.instance }} hangs, or does not start"
          cure: Read the log. Kill a worker that hangs, and the server starts another.

      - alert: SegmentStoreHalted
        expr: segment_store_halted == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.store }} is halted, since it may have gone back in time"
          cure: Run `recover`, which says why and changes nothing. Then follow the runbook.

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

      - alert: SegmentWitnessNotVoting
        expr: segment_witness_voting == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets no vote from the witness {{ $labels.witness }}"
          cure: Bring the witness back. If it was wiped, run `migrate`.

      - alert: SegmentWitnessMajorityLost
        expr: segment_witness_majority_lost == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no majority of witnesses, and serves only from its buffers"
          cure: Bring a witness back. Do not restart servers meanwhile, or their buffers are lost.

      - alert: SegmentProtectionPartial
        expr: segment_protection{level="claiming"} == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has witnesses, but cannot rely on them alone after a rewind"
          cure: Run `doctor`. If they are not required yet, give every server the setting and run `witness require`. If one is on a master's server, move it.

      - alert: SegmentLoadsFailing
        expr: increase(segment_load_failures_total[3m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to load tag {{ $labels.tag }}"
          cure: The dashboard and `doctor` give the cause.

      - alert: SegmentBufferRunningOut
        expr: segment_buffered_seconds < 300 and increase(segment_load_failures_total[3m]) > 0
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

      - alert: SegmentTagsBlocked
        expr: max by (job) (segment_tags_blocked) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No store can load {{ $value }} of the tags"
          cure: The dashboard lists them first, with the cause.

      - alert: SegmentMastersDiffer
        expr: max by (job) (segment_tags_differing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The masters differ on {{ $value }} of the tags"
          cure: Repeat the change that failed half-way. The dashboard and `doctor` name it.

      - alert: SegmentSeriesNearlyFull
        expr: max by (job, series) (segment_series_padding_used_ratio) > 0.8
        labels: {severity: warning}
        annotations:
          summary: "A counter of series {{ $labels.series }} is above 80% of its padding"
          cure: Widen its padding with `series set`, before the numbers run out.

      - alert: SegmentSeriesHalted
        expr: max by (job, series) (segment_series_halted) == 1
        labels: {severity: critical}
        annotations:
          summary: "Series {{ $labels.series }} is halted, since its store lost numbers"
          cure: Run `recover`, which says why and changes nothing. Then follow the runbook.

      - alert: SegmentBatchesRefused
        expr: increase(segment_reply_refusals_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing large batches for lack of memory"
          cure: Ask for smaller batches or use leases, or add workers or servers.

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
