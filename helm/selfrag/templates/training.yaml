{{/*
One pod, in order: train, serve the checkpoint, open a gateway on it and one on the model in service, and gate.
Both gateways listen on loopback and share the release's other services, so only the generator differs.
*/}}
{{- define "selfrag.training" -}}
{{- $training := .Values.training }}
{{- $checkpoint := printf "/models/checkpoints/%s" $training.checkpoint }}
{{- $tgi := eq .Values.generation.backend "tgi" }}
{{- $wanted := dict "backend" (ternary "tgi" "embedded" $tgi) "model" $checkpoint "url" "" }}
{{- $generator := include "selfrag.generator" (list "generation" $wanted) | fromYaml }}
{{- $asGateway := dict }}
{{- range $key, $value := .Values.services.gateway.settings }}
  {{- if not (regexMatch "^(AUTH|TLS|CONSOLE|LIMITS)__" $key) }}{{ $_ := set $asGateway $key $value }}{{ end }}
{{- end }}
{{- $sidecars := list
  (list "generation" "generation" 50061 (merge (dict "TELEMETRY__METRICS_LISTEN" "") $generator))
  (list "candidate" "loopback" 50063 (merge (dict "ADDRESSES__GENERATION" "localhost:50061") $asGateway))
  (list "in-service" "loopback" 50065 $asGateway)
-}}
metadata:
  labels: {{- include "selfrag.labels" (list $ "training") | nindent 4 }}
  annotations: {{ toJson .Values.podAnnotations }}
spec:
  {{- include "selfrag.pod" (list $ 10001 $training) | nindent 2 }}
  restartPolicy: Never
  initContainers:
    - name: train
      image: {{ $training.image | default .Values.image | quote }}
      args:
        - finetune
        - train
        {{- range $training.data }}
        - {{ printf "/training/%s" . | quote }}
        {{- end }}
        - {{ printf "--base=%s" $training.base | quote }}
        - --out={{ $checkpoint }}
        {{- range $training.trainArgs }}
        - {{ quote . }}
        {{- end }}
      {{- include "selfrag.env" (list $ "train" dict) | nindent 6 }}
      resources: {{ toJson $training.resources }}
      {{- include "selfrag.container" (list $ "train") | nindent 6 }}
    {{- if $tgi }}
    - {{- include "selfrag.tgi" (list $ $checkpoint) | nindent 6 }}
    {{- end }}
    {{- range $sidecars }}
    {{- $role := index . 1 }}
    {{- $port := index . 2 }}
    {{- $service := ternary "gateway" $role (eq $role "loopback") }}
    {{- $settings := dict }}
    {{- $inherited := ternary dict ($.Values.services.generation.settings | default dict) (eq $role "loopback") }}
    {{- $place := dict "LISTEN" (printf "127.0.0.1:%d" $port) "HEALTH_LISTEN" (printf "0.0.0.0:%d" (add1 $port)) }}
    {{- range $layer := list $inherited (last .) $place }}
      {{- range $key, $value := $layer }}{{ $_ := set $settings $key $value }}{{ end }}
    {{- end }}
    - name: {{ first . }}
      image: {{ $.Values.image | quote }}
      restartPolicy: Always
      args: [serve, {{ $service }}, --no-console]
      {{- include "selfrag.env" (list $ $role $settings) | nindent 6 }}
      resources: {{ toJson (get $.Values.services $service).resources }}
      {{- include "selfrag.container" (list $ $role) | nindent 6 }}
      startupProbe:
        grpc: {port: {{ add1 $port }}}
        {{- include "selfrag.startup" . | nindent 8 }}
    {{- end }}
  containers:
    - name: gate
      image: {{ .Values.image | quote }}
      args:
        - finetune
        - gate
        - {{ printf "/training/%s" $training.questions | quote }}
        - --server=127.0.0.1:50065
        - --candidate=127.0.0.1:50063
        - --out=/training/{{ $training.checkpoint }}.gate.json
        {{- range $training.gateArgs }}
        - {{ quote . }}
        {{- end }}
      {{- include "selfrag.env" (list $ "gate" dict) | nindent 6 }}
      resources: {{ toJson .Values.services.selection.resources }}
      {{- include "selfrag.container" (list $ "gate") | nindent 6 }}
  {{- include "selfrag.volumes" (list $ (list "train" "generation" "gate")) | nindent 2 }}
{{- end }}

{{- if .Values.training.checkpoint }}
{{- $_ := required "training needs models.claim, to keep the checkpoint" .Values.models.claim }}
{{- $pod := include "selfrag.training" . }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job's pod cannot be changed, so another pod is another Job. Training resumes in it. */}}
  name: {{ include "selfrag.name" . }}-train-{{ sha256sum $pod | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "selfrag.labels" (list $ "training") | nindent 4 }}
spec:
  backoffLimit: 2
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      {{- /* The gate's refusal. Asking again until it passes would make it no gate. */}}
      - {action: FailJob, onExitCodes: {containerName: gate, operator: In, values: [3]}}
  template: {{- $pod | nindent 4 }}
{{- end }}
