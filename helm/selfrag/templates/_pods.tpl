{{/* What the pods share. Most of these take a list: the root, and then their own arguments. */}}

{{- define "selfrag.name" -}}
{{- ternary .Release.Name (printf "%s-selfrag" .Release.Name) (contains "selfrag" .Release.Name) }}
{{- end }}

{{- define "selfrag.release" -}}
app.kubernetes.io/name: selfrag
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "selfrag.selector" -}}
{{ include "selfrag.release" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "selfrag.labels" -}}
{{ include "selfrag.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "selfrag.metadata" -}}
name: {{ include "selfrag.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "selfrag.labels" . | nindent 2 }}
{{- end }}

{{/* A pod's spec, less its containers and volumes: root, user id, and values that may place it. */}}
{{- define "selfrag.pod" -}}
{{- $root := index . 0 }}
{{- $user := index . 1 -}}
automountServiceAccountToken: false
{{- /* A variable such as KAFKA_PORT would be taken for a setting. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ $user }}
  runAsGroup: {{ $user }}
  fsGroup: {{ $user }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with $root.Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field, $value := pick (index . 2) "nodeSelector" "tolerations" "affinity" }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}

{{- define "selfrag.confined" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}

{{/* The chart's volumes that a role mounts, as JSON, by path. A role is a service's name, or a command's. */}}
{{- define "selfrag.mounts" -}}
{{- $values := (first .).Values }}
{{- $role := last . }}
{{- $mounts := dict "/tmp" (dict "name" "tmp" "emptyDir" dict) }}
{{- if has $role (list "generation" "retrieval" "critique" "finetune" "train" "tgi") }}
  {{- $claim := dict "persistentVolumeClaim" (dict "claimName" $values.models.claim) }}
  {{- $source := ternary (dict "emptyDir" dict) $claim (empty $values.models.claim) }}
  {{- $_ := set $mounts "/models" (set $source "name" "models") }}
{{- end }}
{{- if and $values.training.claim (has $role (list "finetune" "train" "gate")) }}
  {{- $_ := set $mounts "/training" (dict "name" "training" "persistentVolumeClaim" (dict "claimName" $values.training.claim)) }}
{{- end }}
{{- if has $role (list "train" "tgi") }}
  {{- $_ := set $mounts "/dev/shm" (dict "name" "shm" "emptyDir" (dict "medium" "Memory" "sizeLimit" "1Gi")) }}
{{- end }}
{{- $secrets := dict }}
{{- if has $role (list "audit" "retrieval") }}
  {{- $keys := $values.secrets.auditKeys }}
  {{- $_ := set $secrets "keys" (dict "secretName" $keys.name "items" (list (dict "key" $keys.key "path" "audit.json"))) }}
{{- end }}
{{- if has $role (list "gateway" "loopback" "generation" "retrieval" "critique" "selection" "audit") }}
  {{- $_ := set $secrets "internal-tls" (dict "secretName" $values.tls.internalSecret) }}
{{- end }}
{{- if eq $role "gateway" }}
  {{- $_ := set $secrets "gateway-tls" (dict "secretName" $values.tls.gatewaySecret) }}
{{- else if eq $role "finetune" }}
  {{- $authority := list (dict "key" "ca.crt" "path" "ca.crt") }}
  {{- $_ := set $secrets "gateway-tls" (dict "secretName" $values.tls.gatewaySecret "items" $authority "optional" true) }}
{{- end }}
{{- range $name, $secret := $secrets }}
  {{- if $secret.secretName }}
    {{- $_ := set $mounts (printf "/etc/selfrag/%s" $name) (dict "name" $name "secret" (set $secret "defaultMode" 0440)) }}
  {{- end }}
{{- end }}
{{- toJson $mounts }}
{{- end }}

{{/* Root, and the roles of a pod's containers. */}}
{{- define "selfrag.volumes" -}}
{{- $root := first . }}
{{- $mounts := dict }}
{{- range last . }}
  {{- $mounts = merge $mounts (include "selfrag.mounts" (list $root .) | fromJson) }}
{{- end -}}
volumes:
{{- range $mounts }}
  - {{ toJson . }}
{{- end }}
{{- range $root.Values.volumes }}
  - {{ toJson . }}
{{- end }}
{{- end }}

{{/* A container's security context and mounts: root and role. */}}
{{- define "selfrag.container" -}}
{{- $values := (first .).Values }}
{{- $role := last . -}}
imagePullPolicy: {{ $values.imagePullPolicy }}
securityContext:
  {{- include "selfrag.confined" . | nindent 2 }}
  readOnlyRootFilesystem: true
volumeMounts:
{{- range $path, $volume := include "selfrag.mounts" . | fromJson }}
  - name: {{ $volume.name }}
    mountPath: {{ $path }}
    readOnly: {{ or (hasKey $volume "secret") (and (eq $path "/models") $values.models.readOnly (ne $role "train")) }}
{{- end }}
{{- range $values.volumeMounts }}
  - {{ toJson . }}
{{- end }}
{{- end }}

{{/* Up to an hour, since a first start fetches the models. */}}
{{- define "selfrag.startup" -}}
periodSeconds: 5
timeoutSeconds: 5
failureThreshold: 720
{{- end }}

{{/* TGI as a sidecar, which starts before generation and stops after it has drained: root and model. */}}
{{- define "selfrag.tgi" -}}
{{- $root := first . }}
{{- $model := splitList "@" (last . | default "selfrag/selfrag_llama2_7b") -}}
name: tgi
image: {{ $root.Values.tgi.image | quote }}
restartPolicy: Always
{{- /* The router saves its fast tokenizer under the working folder, and does without it if it cannot. */}}
workingDir: /tmp
args:
  - {{ printf "--model-id=%s" (first $model) | quote }}
  {{- if and (rest $model) (not (hasPrefix "/" (first $model))) }}
  - {{ printf "--revision=%s" (last $model) | quote }}
  {{- end }}
  - --max-top-n-tokens=20
  - --usage-stats=off
  - --json-output
  - --hostname=127.0.0.1
  - --port=8080
  {{- range $root.Values.tgi.args }}
  - {{ quote . }}
  {{- end }}
{{ include "selfrag.env" (list $root "tgi" dict) }}
{{- $resources := deepCopy $root.Values.tgi.resources }}
{{- if not $root.Values.models.claim }}
  {{- /* Without a claim the weights are on the node's disk, and a pod that did not ask for room is evicted. */}}
  {{- $resources = merge $resources (dict "requests" (dict "ephemeral-storage" ($root.Values.tgi.modelStorage | default "60Gi"))) }}
{{- end }}
resources: {{ toJson $resources }}
{{ include "selfrag.container" (list $root "tgi") }}
{{- /* The kubelet's own HTTP probe cannot reach loopback. */}}
{{- $health := toJson (dict "command" (list "curl" "--fail" "--silent" "http://127.0.0.1:8080/health")) }}
startupProbe:
  exec: {{ $health }}
  {{- include "selfrag.startup" . | nindent 2 }}
readinessProbe: {exec: {{ $health }}, timeoutSeconds: 10}
livenessProbe: {exec: {{ $health }}, timeoutSeconds: 10, periodSeconds: 30, failureThreshold: 4}
{{- end }}
