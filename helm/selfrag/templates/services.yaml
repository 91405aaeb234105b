{{- range $name, $_ := omit (include "selfrag.services" . | fromJson) "finetune" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "selfrag.metadata" (list $ $name) | nindent 2 }}
  {{- if eq $name "gateway" }}
  annotations: {{ toJson $.Values.service.annotations }}
  {{- end }}
spec:
  selector: {{- include "selfrag.selector" (list $ $name) | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
  {{- if eq $name "gateway" }}
    - {name: http, port: 8051, targetPort: http}
  type: {{ $.Values.service.type }}
  {{- else }}
  {{- /* DNS then lists each ready pod, and the gateway spreads its calls over them. */}}
  clusterIP: None
  {{- end }}
{{- end }}
