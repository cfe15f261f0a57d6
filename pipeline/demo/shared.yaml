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
      - {flavor: h100, resources: {gpu: 32}}
      - {flavor: a100, resources: {gpu: 16}}
  research:
    parent: company
    preemption: {reclaim: any}
    quotas:
      - {flavor: h100, resources: {gpu: 48}}
      - {flavor: a100, resources: {gpu: 16}}
  vision:
    parent: company
    preemption: {reclaim: any}
    quotas:
      - {flavor: h100, resources: {gpu: 16}}
      - {flavor: a100, resources: {gpu: 16}}
  batch:
    parent: company
    quotas:
      - {flavor: a100, resources: {gpu: 16}}
      - {flavor: h100, resources: {gpu: 0}}
