# The thresholds are starting points: what is usual depends on your documents, questions and hardware.
groups:
  - name: selfrag
    rules:
      - alert: SelfragServiceDown
        expr: up{job=~".*selfrag.*"} < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: SelfragCallsFail
        expr: >-
          sum(rate(rpc_server_call_duration_seconds_count{selfrag_public="true",
            rpc_status_code=~"UNKNOWN|INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED|DATA_LOSS"}[5m]))
          / sum(rate(rpc_server_call_duration_seconds_count{selfrag_public="true"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the gateway's calls fail"

      - alert: SelfragOverloaded
        expr: >-
          sum(rate(rpc_server_call_duration_seconds_count{selfrag_public="true",
            rpc_status_code="RESOURCE_EXHAUSTED"}[5m]))
          / sum(rate(rpc_server_call_duration_seconds_count{selfrag_public="true"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls meet a rate limit or a full queue"

      - alert: SelfragAnswersSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(selfrag_answer_duration_seconds_bucket[10m]))) > 40
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One answer in twenty takes over {{ $value | humanizeDuration }}"

      - alert: SelfragAbstainsOften
        expr: sum(rate(selfrag_abstentions_total[30m])) / sum(rate(selfrag_answers_total[30m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of questions get no answer"

      - alert: SelfragSupportLow
        expr: >-
          sum(rate(selfrag_answer_support_sum[30m])) / sum(rate(selfrag_answer_support_count[30m])) < 0.7
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The mean support of checked answers is {{ $value | printf \"%.2f\" }}"

      - alert: SelfragDiskLow
        expr: selfrag_disk_free_bytes / selfrag_disk_reserve_bytes < 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will soon refuse documents for lack of disk space"

      - alert: SelfragDiskFull
        expr: selfrag_disk_free_bytes / selfrag_disk_reserve_bytes < 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses documents for lack of space, and will refuse questions next"

      # The least value in the window, so a busy relay that keeps catching up does not count.
      - alert: SelfragRelayBehind
        expr: max(min_over_time(selfrag_relay_backlog[10m])) > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "At least {{ $value }} audit events wait for Kafka"

      - alert: SelfragConsumerBehind
        expr: max(min_over_time(selfrag_consumer_lag[30m])) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Finetune is at least {{ $value }} messages behind, and erasures wait among them"
