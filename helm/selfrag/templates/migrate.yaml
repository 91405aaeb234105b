{{- $self := list $ "migrate" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "selfrag.metadata" $self | nindent 2 }}
  annotations:
    {{- /* A trial's database does not exist before it is installed, and the services fill it as they start. */}}
    helm.sh/hook: {{ ternary "pre-upgrade" "pre-install,pre-upgrade" .Values.trial.enabled }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "selfrag.labels" $self | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "selfrag.pod" (list $ 10001 .Values.services.audit) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          image: {{ .Values.image | quote }}
          args: [migrate]
          {{- include "selfrag.env" (list $ "migrate" dict) | nindent 10 }}
          resources: {{ toJson .Values.services.audit.resources }}
          {{- include "selfrag.container" $self | nindent 10 }}
      {{- include "selfrag.volumes" (list $ (list "migrate")) | nindent 6 }}
