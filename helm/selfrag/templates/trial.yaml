{{- if .Values.trial.enabled }}
{{- $name := include "selfrag.name" . }}
{{- $secrets := .Values.secrets }}

{{- $data := (lookup "v1" "Secret" .Release.Namespace $secrets.databaseUrl.name).data }}
{{- if not $data }}
  {{- $password := randAlphaNum 32 }}
  {{- $generation := dict "signing" (randBytes 32) "encryption" (randBytes 32) }}
  {{- $data = dict
    "postgres-password" (b64enc $password)
    $secrets.databaseUrl.key (printf "postgresql://selfrag:%s@%s-postgres:5432/selfrag" $password $name | b64enc)
    $secrets.auditKeys.key (dict "format" 1 "index" (randBytes 32) "generations" (list $generation) | toJson | b64enc)
    $secrets.rootKey.key (randAlphaNum 48 | b64enc)
  }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secrets.databaseUrl.name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "selfrag.labels" (list $ "trial") | nindent 4 }}
  {{- /* The stores' volumes outlive the release, and are of no use without it. */}}
  annotations: {helm.sh/resource-policy: keep}
data: {{ toJson $data }}

{{- with .Values.tls.internalSecret }}
{{- $data := (lookup "v1" "Secret" $.Release.Namespace .).data }}
{{- if not $data }}
  {{- $authority := genCA "selfrag trial" 365 }}
  {{- $hosts := list (printf "*.%s.svc" $.Release.Namespace) "localhost" }}
  {{- $pair := genSignedCert "selfrag" nil $hosts 365 $authority }}
  {{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ quote . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "selfrag.labels" (list $ "trial") | nindent 4 }}
data: {{ toJson $data }}
{{- end }}

{{- range $store, $spec := include "selfrag.stores" . | fromYaml }}
{{- $self := list $ $store }}
---
apiVersion: v1
kind: Service
metadata: {{- include "selfrag.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "selfrag.selector" $self | nindent 4 }}
  ports: [{port: {{ $spec.port }}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "selfrag.metadata" $self | nindent 2 }}
spec:
  serviceName: {{ $name }}-{{ $store }}
  selector:
    matchLabels: {{- include "selfrag.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "selfrag.selector" $self | nindent 8 }}
    spec:
      {{- include "selfrag.pod" (list $ $spec.user dict) | nindent 6 }}
      containers:
        - name: {{ $store }}
          image: {{ get $.Values.trial.images $store | quote }}
          env: {{ toJson $spec.env }}
          ports: [{containerPort: {{ $spec.port }}}]
          readinessProbe: {tcpSocket: {port: {{ $spec.port }}}}
          resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 2Gi}}
          securityContext: {{- include "selfrag.confined" . | nindent 12 }}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $.Values.trial.size }}}}
        {{- with $.Values.trial.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- end }}
{{- end }}

{{- /* Each keeps its files in a folder below /data, whose top may hold lost+found. */}}
{{- define "selfrag.stores" -}}
postgres:
  user: 999
  port: 5432
  env:
    - {name: PGDATA, value: /data/postgres}
    - {name: POSTGRES_USER, value: selfrag}
    - name: POSTGRES_PASSWORD
      valueFrom: {secretKeyRef: {name: {{ quote .Values.secrets.databaseUrl.name }}, key: postgres-password}}
qdrant:
  user: 1000
  port: 6333
  env:
    - {name: QDRANT__STORAGE__STORAGE_PATH, value: /data/storage}
    - {name: QDRANT__STORAGE__SNAPSHOTS_PATH, value: /data/snapshots}
    - {name: QDRANT_INIT_FILE_PATH, value: /data/initialized}
    - {name: QDRANT__TELEMETRY_DISABLED, value: "true"}
kafka:
  user: 1000
  port: 9092
  env:
    - {name: KAFKA_LOG_DIRS, value: /data/kafka}
    - {name: KAFKA_NODE_ID, value: "1"}
    - {name: KAFKA_PROCESS_ROLES, value: "broker,controller"}
    - {name: KAFKA_LISTENERS, value: "PLAINTEXT://:9092,CONTROLLER://localhost:9093"}
    - {name: KAFKA_ADVERTISED_LISTENERS, value: "PLAINTEXT://{{ include "selfrag.name" . }}-kafka:9092"}
    - {name: KAFKA_LISTENER_SECURITY_PROTOCOL_MAP, value: "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"}
    - {name: KAFKA_CONTROLLER_LISTENER_NAMES, value: CONTROLLER}
    - {name: KAFKA_CONTROLLER_QUORUM_VOTERS, value: "1@localhost:9093"}
    - {name: KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR, value: "1"}
    - {name: KAFKA_AUTO_CREATE_TOPICS_ENABLE, value: "false"}
{{- end }}
