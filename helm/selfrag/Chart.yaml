apiVersion: v2
name: selfrag
description: "Self-hosted Self-RAG: cited answers or honest abstentions, with every decision on record"
type: application
version: 0.1.0
appVersion: 0.1.0
# For sidecar containers, and the sleep before a pod stops.
kubeVersion: ">=1.30.0-0"
