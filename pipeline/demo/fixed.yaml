# The guarantees of shared.yaml as fixed shares: with no common parent, nobody borrows.
placement: nodes
flavors:
  h100: {labels: {model: h100}}
  a100: {labels: {model: a100}}
queues:
  inference:
    quotas:
      - {flavor: h100, resources: {gpu: 32}}
      - {flavor: a100, resources: {gpu: 16}}
  research:
    quotas:
      - {flavor: h100, resources: {gpu: 48}}
      - {flavor: a100, resources: {gpu: 16}}
  vision:
    quotas:
      - {flavor: h100, resources: {gpu: 16}}
      - {flavor: a100, resources: {gpu: 16}}
  batch:
    quotas:
      - {flavor: a100, resources: {gpu: 16}}
