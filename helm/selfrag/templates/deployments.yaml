{{- range $name, $service := include "selfrag.services" . | fromJson }}
{{- $self := list $ $name }}
{{- $role := ternary "generation" $name (eq $name "shadow") }}
{{- $generator := ternary (include "selfrag.candidate" $ | fromJson) $.Values.generation (eq $name "shadow") }}
{{- $tgi := and (eq $role "generation") (eq $generator.backend "tgi") (not $generator.url) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "selfrag.metadata" $self | nindent 2 }}
spec:
  {{- if not $service.autoscaling }}
  replicas: {{ dig "replicas" 1 $service }}
  {{- end }}
  strategy: {{ $service.strategy | default (dict "rollingUpdate" (dict "maxSurge" 1 "maxUnavailable" 0)) | toJson }}
  progressDeadlineSeconds: 3600
  selector:
    matchLabels: {{- include "selfrag.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selfrag.labels" $self | nindent 8 }}
      annotations: {{ merge (deepCopy $.Values.podAnnotations) (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9464") | toJson }}
    spec:
      {{- include "selfrag.pod" (list $ 10001 $service) | nindent 6 }}
      {{- /* The sleep below, 25 seconds of draining, and the relay's last messages. */}}
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "selfrag.selector" $self | nindent 14 }}
      {{- if $tgi }}
      initContainers:
        - {{- include "selfrag.tgi" (list $ $generator.model) | nindent 10 }}
      {{- end }}
      containers:
        - name: {{ $name }}
          image: {{ $.Values.image | quote }}
          args: [serve, {{ $role }}]
          {{- include "selfrag.env" (list $ $role ($service.settings | default dict)) | nindent 10 }}
          resources: {{ toJson $service.resources }}
          {{- include "selfrag.container" (list $ $role) | nindent 10 }}
          ports:
            - {name: metrics, containerPort: 9464}
            {{- if eq $name "gateway" }}
            - {name: http, containerPort: 8051}
            {{- end }}
          {{- if ne $name "finetune" }}
            - {name: grpc, containerPort: 50051}
          {{- /* The kubelet speaks no TLS, so health has a port of its own. */}}
          startupProbe:
            grpc: {port: 50052}
            {{- include "selfrag.startup" . | nindent 12 }}
          readinessProbe: {grpc: {port: 50052}, periodSeconds: 5, timeoutSeconds: 5}
          livenessProbe: {grpc: {port: 50052}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 6}
          {{- /* Calls keep arriving until the Service has dropped the pod. */}}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
      {{- include "selfrag.volumes" (list $ (list $role (ternary "tgi" $role $tgi))) | nindent 6 }}
{{- end }}
