{{/* What each role is told. Settings go by their names less SELFRAG_. */}}

{{/* The settings of a generator, as YAML: the name of its values, and those, in the form of .Values.generation. */}}
{{- define "selfrag.generator" -}}
{{- $wanted := last . }}
{{- $model := splitList "@" $wanted.model }}
{{- $folder := hasPrefix "/" $wanted.model -}}
GENERATION__BACKEND: {{ $wanted.backend }}
{{- if eq $wanted.backend "embedded" }}
{{- if $wanted.url }}{{ fail (printf "%s.url has no use with the embedded backend" (first .)) }}{{ end }}
GENERATION__URL: ""
GENERATION__MODEL: {{ ternary (first $model) $wanted.model $folder | quote }}
{{- else }}
{{- if not (or $wanted.url (eq $wanted.backend "tgi")) }}{{ fail (printf "set %s.url to the address of your %s server" (first .) $wanted.backend) }}{{ end }}
GENERATION__URL: {{ $wanted.url | default "http://127.0.0.1:8080" | quote }}
GENERATION__MODEL: {{ ternary "" (first $model) (has $wanted.backend (list "tgi" "llamacpp")) | quote }}
GENERATION__REVISION: {{ rest $model | join "@" | quote }}
{{- end }}
{{- end }}

{{/* The candidate's generator as JSON, in the form of .Values.generation, or nothing if there is none. */}}
{{- define "selfrag.candidate" -}}
{{- with .Values.shadow }}
{{- if or .model .url }}
{{- dict "backend" (.backend | default $.Values.generation.backend) "model" .model "url" .url | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{/* .Values.services as JSON. A candidate adds "shadow", a copy of generation with another generator. */}}
{{- define "selfrag.services" -}}
{{- $services := deepCopy .Values.services }}
{{- with include "selfrag.candidate" . }}
  {{- $shadow := omit (deepCopy $services.generation) "autoscaling" }}
  {{- $settings := $shadow.settings | default dict }}
  {{- range $key, $value := include "selfrag.generator" (list "shadow" (fromJson .)) | fromYaml }}
    {{- $_ := set $settings $key $value }}
  {{- end }}
  {{- $_ := set $shadow "settings" $settings }}
  {{- $_ := set $services "shadow" (set $shadow "replicas" $.Values.shadow.replicas) }}
{{- end }}
{{- toJson $services }}
{{- end }}

{{/* The settings that the chart works out, as YAML: root and role. */}}
{{- define "selfrag.wiring" -}}
{{- $root := first . }}
{{- $role := last . }}
{{- $values := $root.Values }}
{{- $name := include "selfrag.name" $root }}
{{- $domain := printf "%s.svc" $root.Release.Namespace }}
{{- $inner := list "generation" "retrieval" "critique" "selection" "audit" -}}
DATA_DIR: /tmp/data
MODELS__CACHE_DIR: /models/converted
{{- if hasKey $values.services $role }}
TELEMETRY__METRICS_LISTEN: 0.0.0.0:9464
{{- end }}

{{- if or (eq $role "gateway") (has $role $inner) }}
LISTEN: 0.0.0.0:50051
HEALTH_LISTEN: 0.0.0.0:50052
{{- end }}

{{- if or (has $role (list "gateway" "loopback")) (has $role $inner) }}
{{- if $values.tls.internalSecret }}
TLS__INTERNAL_CA_FILE: /etc/selfrag/internal-tls/ca.crt
TLS__INTERNAL_CERT_FILE: /etc/selfrag/internal-tls/tls.crt
TLS__INTERNAL_KEY_FILE: /etc/selfrag/internal-tls/tls.key
{{- else if has $role $inner }}
AUTH__ALLOW_UNAUTHENTICATED: true
{{- end }}
{{- end }}

{{- if has $role (list "gateway" "loopback") }}
{{- range $inner }}
ADDRESSES__{{ upper . }}: dns:///{{ $name }}-{{ . }}.{{ $domain }}:50051
{{- end }}
{{- end }}

{{- if eq $role "gateway" }}
AUTH__ENABLED: true
CONSOLE__LISTEN: 0.0.0.0:8051
CONSOLE__HOSTS: {{ printf "%[1]s-gateway,%[1]s-gateway.%[2]s,%[1]s-gateway.%[2]s.cluster.local" $name $domain }}
{{- if $values.tls.gatewaySecret }}
TLS__CERT_FILE: /etc/selfrag/gateway-tls/tls.crt
TLS__KEY_FILE: /etc/selfrag/gateway-tls/tls.key
{{- end }}
{{- if include "selfrag.candidate" $root }}
SHADOW__ADDRESS: dns:///{{ $name }}-shadow.{{ $domain }}:50051
SHADOW__SHARE: {{ $values.shadow.share }}
SHADOW__MAX_RUNNING: {{ $values.shadow.maxRunning }}
{{- end }}
{{- end }}

{{- if eq $role "generation" }}
{{ include "selfrag.generator" (list "generation" $values.generation) }}
{{- end }}

{{- if eq $role "retrieval" }}
{{- $trial := ternary (printf "http://%s-qdrant:6333" $name) "" $values.trial.enabled }}
RETRIEVAL__QDRANT_URL: {{ $values.qdrant.url | default $trial | required "set qdrant.url, or use values-trial.yaml" | quote }}
{{- end }}

{{- if has $role (list "audit" "retrieval") }}
AUDIT__KEYS_FILE: /etc/selfrag/keys/audit.json
{{- end }}

{{- if has $role (list "audit" "finetune") }}
{{- $trial := ternary (printf "%s-kafka:9092" $name) "" $values.trial.enabled }}
KAFKA__BROKERS: {{ $values.kafka.brokers | default $trial | required "set kafka.brokers, or use values-trial.yaml" | quote }}
{{- end }}

{{- if eq $role "finetune" }}
SERVER: {{ if $values.tls.gatewaySecret }}grpcs://{{ end }}{{ $name }}-gateway.{{ $domain }}:50051
{{- if $values.tls.gatewaySecret }}
TLS__CA_FILE: /etc/selfrag/gateway-tls/ca.crt
{{- end }}
{{- end }}
{{- end }}

{{/* A container's environment: root, role, and settings that override all others. */}}
{{- define "selfrag.env" -}}
{{- $root := index . 0 }}
{{- $role := index . 1 }}
{{- $values := $root.Values }}
{{- $fetchers := list "generation" "retrieval" "critique" "finetune" "train" "tgi" }}
{{- $readers := dict
  "databaseUrl" (list "SELFRAG_DATABASE_URL" "retrieval" "audit" "finetune" "train" "migrate")
  "rootKey" (list "SELFRAG_AUTH__ROOT_KEY" "gateway")
  "finetuneToken" (list "SELFRAG_TOKEN" "finetune")
  "qdrantApiKey" (list "SELFRAG_RETRIEVAL__QDRANT_API_KEY" "retrieval")
  "kafkaPassword" (list "SELFRAG_KAFKA__SASL_PASSWORD" "audit" "finetune")
  "generationApiKey" (list "SELFRAG_GENERATION__API_KEY" "generation")
  "hubToken" (prepend $fetchers "HF_TOKEN")
}}
{{- $settings := dict }}
{{- if ne $role "tgi" }}
  {{- $settings = include "selfrag.wiring" (list $root $role) | fromYaml }}
  {{- range $key, $value := $values.settings }}
    {{- /* These are refused unless they come with a secret that only their own services have. */}}
    {{- $owners := ternary (list "gateway") (list "audit" "finetune") (hasPrefix "AUTH__" $key) }}
    {{- if or (has $role $owners) (not (regexMatch "^(AUTH|KAFKA)__" $key)) }}
      {{- $_ := set $settings $key $value }}
    {{- end }}
  {{- end }}
  {{- range $key, $value := index . 2 }}
    {{- $_ := set $settings $key $value }}
  {{- end }}
{{- end -}}
env:
  {{- range $key, $value := $settings }}
  {{- /* Through JSON, or a large number would come out with an exponent. */}}
  {{- with ternary $value (toJson $value) (kindIs "string" $value) }}
  - {name: SELFRAG_{{ $key }}, value: {{ quote . }}}
  {{- end }}
  {{- end }}
  {{- if has $role $fetchers }}
  - {name: HF_HOME, value: /models/hub}
  - {name: HF_HUB_OFFLINE, value: {{ ternary "1" "0" $values.models.offline | quote }}}
  {{- end }}
  {{- range $secret, $reader := $readers }}
  {{- $reference := get $values.secrets $secret }}
  {{- if and $reference.name (has $role (rest $reader)) }}
  - {name: {{ first $reader }}, valueFrom: {secretKeyRef: {{ toJson $reference }}}}
  {{- end }}
  {{- end }}
  {{- range $values.env }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
