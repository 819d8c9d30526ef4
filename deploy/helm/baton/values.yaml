# Built from deploy/Dockerfile, and pushed to a registry of yours. For nodes with outside agents, build it with
# --build-arg AGENTS="claude codex".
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

# Files are kept in Postgres, unless this names a bucket. Put AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the Secret.
storage:
  # s3://bucket/prefix
  url: ""
  region: ""
  # For a service other than Amazon's.
  endpoint: ""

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
  # Unless autoscaling is on.
  replicas: 2
  # Turns that each node runs at once.
  slots: 16
  # More flags of `baton join`, such as --label=gpu=1.
  args: []
  # Such as an outside agent's own login, CLAUDE_CODE_OAUTH_TOKEN. A session that has --model needs none.
  env: []
  # How long a stopping node lets its commands run. By default 20, or an hour with autoscaling, which stops busy nodes too.
  drainSeconds: null
  # Keeps enough nodes for the sessions that run and those that wait. Needs KEDA.
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 10
    # The key in the Secret of the token with which KEDA reads /metrics. A viewer's is enough.
    tokenKey: BATON_OPERATOR_TOKEN
  resources:
    requests: { cpu: 500m, memory: 512Mi }
