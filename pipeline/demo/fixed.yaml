# The guarantees of shared.yaml as fixed shares: with no common parent, nobody borrows.
placement: nodes
flavors:
  h100: {labels: {model: h100}}
  a100: {labels: {model: a100}}
queues:
  inference:
    quotas:
      - {flavor: h100, resources: {gpu: 32, cpu: 384}}
      - {flavor: a100, resources: {gpu: 16, cpu: 192}}
  research:
    quotas:
      - {flavor: h100, resources: {gpu: 48, cpu: 576}}
      - {flavor: a100, resources: {gpu: 16, cpu: 192}}
  vision:
    quotas:
      - {flavor: h100, resources: {gpu: 16, cpu: 192}}
      - {flavor: a100, resources: {gpu: 16, cpu: 192}}
  batch:
    quotas:
      - {flavor: a100, resources: {gpu: 16, cpu: 192}}
