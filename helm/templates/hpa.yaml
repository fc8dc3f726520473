{{- if .Values.autoscaling.enabled -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "duc-guard.metadata" (list . dict) | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "duc-guard.name" . }}}
  {{- with .Values.autoscaling }}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Pods
      pods:
        metric: {name: {{ quote .metric }}}
        target: {type: AverageValue, averageValue: {{ int .target | quote }}}
  behavior:
    scaleDown: {stabilizationWindowSeconds: {{ int .scaleDownSeconds }}}
  {{- end }}
{{- end }}
