{{- range $name, $service := include "selfrag.services" . | fromJson }}
{{- $self := list $ $name }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "selfrag.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "selfrag.selector" $self | nindent 6 }}
{{- with $service.autoscaling }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "selfrag.metadata" $self | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "selfrag.name" $ }}-{{ $name }}}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  {{- if .metrics }}
  metrics: {{ toJson .metrics }}
  {{- else }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ .cpuPercent | default 70 }}}}
  {{- end }}
{{- end }}
{{- end }}
