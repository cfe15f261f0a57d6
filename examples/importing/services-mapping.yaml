rules:
  - type: workload-submitted
    fields:
      workload: replica
      queue: svc
      time: {from: born, unit: s}
      recorded_start: {from: placed, unit: s}
      recorded_end: {from: gone, unit: s}
      requests.cpu: {from: millicores, unit: m}
      requests.memory: {from: ram, unit: GiB}
      constraints:
        - when: {per_host: {above: 0}}
          fields: {kind: {value: max-per-node}, max: per_host, group: svc}
