# Four teams share 96 H100s and 64 A100s. Each may borrow what the others leave idle,
# and takes its own guarantee back by preemption.
placement: nodes
flavors:
  h100: {labels: {model: h100}}
  a100: {labels: {model: a100}}
queues:
  company: {}
  inference:
    parent: company
    preemption: {reclaim: any}
    quotas:  # in order of preference
      - {flavor: h100, resources: {gpu: 32, cpu: 384}}
      - {flavor: a100, resources: {gpu: 16, cpu: 192}}
  research:
    parent: company
    preemption: {reclaim: any}
    quotas:
      - {flavor: h100, resources: {gpu: 48, cpu: 576}}
      - {flavor: a100, resources: {gpu: 16, cpu: 192}}
  vision:
    parent: company
    preemption: {reclaim: any}
    quotas:
      - {flavor: h100, resources: {gpu: 16, cpu: 192}}
      - {flavor: a100, resources: {gpu: 16, cpu: 192}}
  batch:
    parent: company
    quotas:
      - {flavor: a100, resources: {gpu: 16, cpu: 192}}
      - {flavor: h100, resources: {gpu: 0, cpu: 0}}
