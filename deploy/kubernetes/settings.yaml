# The worker's settings: see docs/kafka.md. Files under /run/secrets/allotter come from the Secret `allotter`.
broker: kafka:9092
topic_prefix: allotter.
config: queues.yaml
http: 0.0.0.0:8080
api_token_file: /run/secrets/allotter/api-token

# tls_ca: /run/secrets/allotter/ca.pem
# sasl_mechanism: SCRAM-SHA-512
# sasl_username: allotter
# sasl_password_file: /run/secrets/allotter/kafka-password
