{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "duc-guard.metadata" (list . .Values.dashboard.labels) | nindent 2 }}
data:
  duc-guard.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
