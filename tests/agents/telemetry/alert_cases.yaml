rule_files: [../../../deploy/prometheus/alerts.yaml]
tests:
  - name: a healthy worker
    interval: 1m
    input_series:
      - {series: 'allotter_partitions{job="allotter"}', values: 2+0x60}
      - {series: 'allotter_journal_lag{partition="0"}', values: 3+0x60}
      - {series: 'allotter_dead_letters_total{topic="t",cause="refused"}', values: 1+0x60}
      # The queue waits because it asks for more GPUs than it is guaranteed.
      - {series: 'allotter_quota_used{pool="p",queue="q",flavor="f",resource="cpu"}', values: 1+0x60}
      - {series: 'allotter_quota_guaranteed{pool="p",queue="q",flavor="f",resource="cpu"}', values: 8+0x60}
      - {series: 'allotter_queue_requested{pool="p",queue="q",resource="cpu"}', values: 1+0x60}
      - {series: 'allotter_quota_used{pool="p",queue="q",flavor="f",resource="gpu"}', values: 2+0x60}
      - {series: 'allotter_quota_guaranteed{pool="p",queue="q",flavor="f",resource="gpu"}', values: 2+0x60}
      - {series: 'allotter_queue_requested{pool="p",queue="q",resource="gpu"}', values: 1+0x60}
      - {series: 'allotter_queue_waiting{pool="p",queue="q",reason="insufficient-quota"}', values: 1+0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 50m, exp_samples: []}
  - name: a lost worker, a first dead letter and a queue kept from its guarantee
    interval: 1m
    input_series:
      - {series: 'allotter_partitions{job="allotter"}', values: 1+0x30}
      - {series: 'allotter_journal_lag{partition="0"}', values: 0+0x30}
      - {series: 'allotter_dead_letters_total{topic="t",cause="refused"}', values: _x45 1+0x10}
      - {series: 'allotter_quota_used{pool="p",queue="q",flavor="f",resource="gpu"}', values: 0+0x60}
      - {series: 'allotter_quota_guaranteed{pool="p",queue="q",flavor="f",resource="gpu"}', values: 2+0x60}
      - {series: 'allotter_queue_requested{pool="p",queue="q",resource="gpu"}', values: 1+0x60}
      - {series: 'allotter_queue_waiting{pool="p",queue="q",reason="insufficient-quota"}', values: 1+0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="AllotterDown"}', value: 1}
          - {labels: '{alertname="AllotterPartitionUnowned"}', value: 1}
          - {labels: '{alertname="AllotterDeadLetters"}', value: 1}
          - {labels: '{alertname="AllotterGuaranteeNotMet"}', value: 1}
