{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "selfrag.metadata" (list $ "default") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "selfrag.release" . | nindent 6 }}
  policyTypes: [Ingress {{- if $policy.egress }}, Egress{{ end }}]
  {{- with $policy.metricsFrom }}
  ingress:
    - {from: {{ toJson . }}, ports: [{port: 9464}]}
  {{- end }}
  {{- with $policy.egress }}
  egress:
    - to:
        - podSelector:
            matchLabels: {{- include "selfrag.release" $ | nindent 14 }}
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- range . }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}

{{- /* For each component, its port and then who may call it. */}}
{{- $rules := dict "gateway" (list 50051 "finetune") }}
{{- range list "generation" "retrieval" "critique" "selection" "audit" }}
  {{- $_ := set $rules . (list 50051 "gateway" "training") }}
{{- end }}
{{- if include "selfrag.candidate" . }}
  {{- $_ := set $rules "shadow" (list 50051 "gateway") }}
{{- end }}
{{- if .Values.trial.enabled }}
  {{- $_ := set $rules "postgres" (list 5432 "retrieval" "audit" "finetune" "training" "migrate") }}
  {{- $_ := set $rules "qdrant" (list 6333 "retrieval") }}
  {{- $_ := set $rules "kafka" (list 9092 "audit" "finetune" "kafka") }}
{{- end }}
{{- range $name, $rule := $rules }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "selfrag.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "selfrag.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ first $rule }}}]
      from:
        {{- range rest $rule }}
        - podSelector:
            matchLabels: {{- include "selfrag.selector" (list $ .) | nindent 14 }}
        {{- end }}
    {{- if and (eq $name "gateway") $policy.gatewayFrom }}
    - {from: {{ toJson $policy.gatewayFrom }}, ports: [{port: 50051}, {port: 8051}]}
    {{- end }}
{{- end }}
{{- end }}
