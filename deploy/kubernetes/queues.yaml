# Seeds each new pool. To change a pool that exists, send a config-changed event.
placement: nodes
queues:
  default: {}
