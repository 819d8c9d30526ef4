# Built from deploy/Dockerfile, and pushed to a registry of yours.
image: ""
imagePullSecrets: []

# The name of a Secret of yours. It holds BATON_DATABASE_URL, BATON_SECRET_KEY, BATON_OPERATOR_TOKEN, BATON_JOIN_TOKEN
# and provider keys. Nodes are given BATON_JOIN_TOKEN alone.
# BATON_SECRET_KEY encrypts what is stored: make it with `openssl rand -hex 32`, and keep a copy outside Kubernetes. The
# chart never generates it, since a new one would lock the database.
secretName: ""

# Where clients reach the coordinators. The default suits `kubectl port-forward`.
publicUrl: http://localhost:7420

# Everyone's config.yaml. Name keys with api_key_env, and put them in the Secret.
config: {}

coordinator:
  replicas: 2
  # Such as OTEL_EXPORTER_OTLP_ENDPOINT.
  env: []
  resources:
    requests: { cpu: 250m, memory: 256Mi }

nats:
  image: nats:2.10-alpine
  replicas: 3

executor:
  # An image built on Baton's, with the tools that sessions need. By default Baton's own.
  image: ""
  replicas: 2
  # More flags of `baton join`, such as --label=gpu=1.
  args: []
  # How long a stopping node lets its commands run.
  drainSeconds: 20
  resources:
    requests: { cpu: 500m, memory: 512Mi }
