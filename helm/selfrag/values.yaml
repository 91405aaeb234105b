# docs/guides/deploy.md is the manual. No image is published: build these from infra/, and push them to your registry.
image: selfrag:0.1.0
imagePullPolicy: IfNotPresent
imagePullSecrets: []

qdrant:
  url: ""  # Required. Qdrant 1.19 or later.
kafka:
  brokers: ""  # Required. HOST:PORT, or several with commas.

# Each is a key of a Secret that you create. An empty name leaves one out.
secrets:
  databaseUrl: {name: selfrag, key: database-url}
  auditKeys: {name: selfrag, key: audit-keys.json}
  rootKey: {name: selfrag, key: root-key}
  finetuneToken: {name: selfrag, key: finetune-token}
  qdrantApiKey: {name: "", key: qdrant-api-key}
  kafkaPassword: {name: "", key: kafka-password}
  generationApiKey: {name: "", key: generation-api-key}
  hubToken: {name: "", key: hub-token}

# Secrets with tls.crt, tls.key and ca.crt, as cert-manager writes them. An empty name means plaintext.
tls:
  gatewaySecret: selfrag-gateway-tls
  internalSecret: selfrag-internal-tls

# For every service, by a setting's name less SELFRAG_, such as AUDIT__RETENTION_DAYS: 730.
settings:
  TELEMETRY__LOG_FORMAT: json

generation:
  backend: tgi
  # A hub name or a folder under /models, with an optional @revision.
  # Empty means selfrag/selfrag_llama2_7b on TGI, and the default model when embedded.
  model: ""
  # A server of your own. Without one, the tgi backend runs TGI in each generation pod.
  url: ""

# A candidate that answers a share of live questions unseen. A model or a url starts a second generation
# service, with the resources and settings of services.generation. See docs/guides/fine-tuning.md.
shadow:
  # As under `generation`. An empty backend means the same as there.
  backend: ""
  model: ""
  url: ""
  replicas: 1
  share: 0.1
  # A gateway runs shadow requests only while they and its live questions are at most this many.
  maxRunning: 4

tgi:
  image: selfrag-tgi:0.1.0
  # Further flags of the launcher, such as --quantize=eetq.
  args: []
  # The disk that a pod asks for when models.claim is empty. TGI keeps .bin weights and their conversion.
  modelStorage: 60Gi
  resources:
    requests: {cpu: 2, memory: 32Gi}
    limits: {memory: 32Gi, nvidia.com/gpu: 1}

models:
  # A PersistentVolumeClaim, mounted at /models. Without one, each pod fetches its models when it starts.
  claim: ""
  # Never call the hub.
  offline: false
  # TGI converts .bin weights in place, so a read-only claim must hold safetensors already.
  readOnly: false

# Each takes replicas or autoscaling, resources, settings, strategy, nodeSelector, tolerations and affinity.
services:
  gateway:
    autoscaling: {minReplicas: 2, maxReplicas: 8, cpuPercent: 70}
    resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 1Gi}}
  generation:
    replicas: 1
    resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 6Gi}}
    tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  retrieval:
    autoscaling: {minReplicas: 2, maxReplicas: 8, cpuPercent: 70}
    resources: {requests: {cpu: 1, memory: 1Gi}, limits: {memory: 4Gi}}
  critique:
    autoscaling: {minReplicas: 2, maxReplicas: 16, cpuPercent: 70}
    resources: {requests: {cpu: 2, memory: 2Gi}, limits: {memory: 8Gi}}
  selection:
    autoscaling: {minReplicas: 2, maxReplicas: 8, cpuPercent: 70}
    resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 512Mi}}
  audit:
    replicas: 2
    resources: {requests: {cpu: 500m, memory: 512Mi}, limits: {memory: 1Gi}}
  finetune:
    # It needs secrets.finetuneToken, which only a running gateway can make.
    replicas: 0
    resources: {requests: {cpu: 250m, memory: 1Gi}, limits: {memory: 3Gi}}

# The gateway's Service.
service:
  type: ClusterIP
  annotations: {}

# Lists of NetworkPolicy peers, of which an empty one admits nobody.
networkPolicy:
  enabled: true
  gatewayFrom: [{podSelector: {}}]
  metricsFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  # With any egress rule, the pods reach only each other, DNS and what the rules name.
  egress: []

# Further variables for every selfrag and TGI container, such as HTTPS_PROXY, HF_ENDPOINT or SSL_CERT_FILE.
env: []
# For every pod of the selfrag image, such as to mount the authority of a broker's certificate.
volumes: []
volumeMounts: []
podAnnotations: {}
serviceAccountName: ""

training:
  # Naming a checkpoint starts a Job, which trains /models/checkpoints/NAME and gates it.
  checkpoint: ""
  base: ""
  # A PersistentVolumeClaim, mounted at /training. It holds the data and the questions, and gets the report.
  claim: ""
  data: []
  questions: ""
  # Further options of `selfrag finetune train` and `gate`.
  trainArgs: []
  gateArgs: []
  # Built with CUDA. Empty means the services' image.
  image: selfrag:0.1.0-cuda
  resources:
    requests: {cpu: 4, memory: 48Gi}
    limits: {memory: 48Gi, nvidia.com/gpu: 1}
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]

# Single-node stores, and Secrets made by the chart. See values-trial.yaml.
trial:
  enabled: false
  storageClass: ""
  size: 8Gi
  images:
    postgres: docker.io/library/postgres:17.12-bookworm
    qdrant: docker.io/qdrant/qdrant:v1.20.2
    kafka: docker.io/apache/kafka:4.1.1
