# For `promtool test rules`: each alert fires on its own fault, and none on a healthy deployment.
rule_files: [../../../infra/alerts.yaml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'up{job="selfrag"}', values: 1x70}
      - {series: 'rpc_server_call_duration_seconds_count{selfrag_public="true", rpc_status_code="OK"}', values: 0+60x70}
      - {series: 'rpc_server_call_duration_seconds_count{selfrag_public="true", rpc_status_code="NOT_FOUND"}', values: 0+60x70}
      - {series: 'rpc_server_call_duration_seconds_count{selfrag_public="false", rpc_status_code="UNAVAILABLE"}', values: 0+60x70}
      - {series: 'selfrag_answer_duration_seconds_bucket{le="40"}', values: 0+60x70}
      - {series: 'selfrag_answer_duration_seconds_bucket{le="+Inf"}', values: 0+60x70}
      - {series: selfrag_answers_total, values: 0+60x70}
      - {series: selfrag_abstentions_total, values: 0+6x70}
      - {series: selfrag_answer_support_count, values: 0+50x70}
      - {series: selfrag_answer_support_sum, values: 0+45x70}
      - {series: selfrag_relay_backlog, values: 900x62 0 900x6}
      - {series: selfrag_consumer_lag, values: 20x70}
      - {series: selfrag_disk_free_bytes, values: 5000x70}
      - {series: selfrag_disk_reserve_bytes, values: 256x70}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 70m, exp_samples: []}

  - name: ailing
    interval: 1m
    input_series:
      - {series: 'up{job="selfrag"}', values: 0x70}
      - {series: 'rpc_server_call_duration_seconds_count{selfrag_public="true", rpc_status_code="OK"}', values: 0+60x70}
      - {series: 'rpc_server_call_duration_seconds_count{selfrag_public="true", rpc_status_code="UNAVAILABLE"}', values: 0+6x70}
      - {series: 'rpc_server_call_duration_seconds_count{selfrag_public="true", rpc_status_code="RESOURCE_EXHAUSTED"}', values: 0+6x70}
      - {series: 'selfrag_answer_duration_seconds_bucket{le="40"}', values: 0+50x70}
      - {series: 'selfrag_answer_duration_seconds_bucket{le="80"}', values: 0+60x70}
      - {series: 'selfrag_answer_duration_seconds_bucket{le="+Inf"}', values: 0+60x70}
      - {series: selfrag_answers_total, values: 0+60x70}
      - {series: selfrag_abstentions_total, values: 0+40x70}
      - {series: selfrag_answer_support_count, values: 0+20x70}
      - {series: selfrag_answer_support_sum, values: 0+12x70}
      - {series: selfrag_relay_backlog, values: 0+50x70}
      - {series: selfrag_consumer_lag, values: 0+1000x70}
      - {series: selfrag_disk_free_bytes, values: 200x70}
      - {series: selfrag_disk_reserve_bytes, values: 256x70}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples: [{labels: "{}", value: 10}]
