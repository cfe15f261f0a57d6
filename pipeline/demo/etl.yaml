# Tasks run in containers that a resource manager grants, and a container is reused while it is warm.
placement: containers
matching:
  locality_delay: 3
  any_fallback: true
  idle_timeout: 900
queues:
  warehouse:
    quotas:
      - {flavor: default, resources: {cpu: 64, memory: 256Gi}}
