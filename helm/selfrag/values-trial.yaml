# Everything on CPUs, with one replica each. The stores have no replication, backup or TLS.
trial: {enabled: true}
generation: {backend: embedded}
tls: {gatewaySecret: ""}
secrets:
  finetuneToken: {key: root-key}

services:
  gateway: {replicas: 1, autoscaling: null, resources: {requests: {cpu: 100m}}}
  generation: {replicas: 1, resources: {requests: {cpu: 500m}}}
  retrieval: {replicas: 1, autoscaling: null, resources: {requests: {cpu: 250m}}}
  critique: {replicas: 1, autoscaling: null, resources: {requests: {cpu: 500m}}}
  selection: {replicas: 1, autoscaling: null, resources: {requests: {cpu: 100m}}}
  audit: {replicas: 1, resources: {requests: {cpu: 100m}}}
  finetune: {replicas: 1, resources: {requests: {cpu: 100m}}}

training:
  image: ""
  resources: {requests: {cpu: 1, memory: 8Gi}, limits: {memory: 8Gi, nvidia.com/gpu: 0}}
