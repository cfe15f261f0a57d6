rules:
  - when: {event: heartbeat}
    skip: true
  - when: {event: queued}
    type: workload-submitted
    fields:
      workload: {template: "{job.project}/{job.id}"}
      time: {from: ts, unit: ms}
      user: job.labels["example.com/owner"]
      priority: {from: job.tier, values: {gold: 100, silver: 10}, default: 0}
      pod_sets:
        - each: job.roles
          fields:
            name: role
            count: replicas
            requests.gpu: gpus
            requests.memory: {from: mem_mb, unit: MiB}
  - when: {event: exited}
    type: workload-finished
    fields:
      workload: {template: "{job.project}/{job.id}"}
      time: {from: ts, unit: ms}
      outcome: {from: code, values: {0: succeeded, 143: cancelled}, default: failed}
  - when: {event: host-up}
    type: node-changed
    fields:
      node: host
      time: {from: ts, unit: ms}
      allocatable.gpu: {value: 8}
      allocatable.memory: {from: ram_gb, unit: GiB}
