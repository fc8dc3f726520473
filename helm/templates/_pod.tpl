{{/* What the server's pod and the calibration pod share. */}}

{{/* Takes (list $ component). */}}
{{- define "duc-guard.podMetadata" -}}
{{- $root := first . -}}
{{- $labels := set (include "duc-guard.labels" $root | fromYaml) "app.kubernetes.io/component" (last .) -}}
labels:
  {{- merge $labels ($root.Values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with $root.Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "duc-guard.podSpec" -}}
automountServiceAccountToken: false
{{- /* A Service named vllm or duc-guard would otherwise inject VLLM_PORT or DUC_GUARD_PORT. */}}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- range $field := list "serviceAccountName" "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $field }}
{{ toYaml (dict $field .) }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "duc-guard.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [duc-guard]
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

{{/* A variable from a Secret, if one is named. Takes (list variable values). */}}
{{- define "duc-guard.secretEnv" -}}
{{- $secret := last . -}}
{{- if $secret.existingSecret -}}
- name: {{ first . }}
  valueFrom:
    secretKeyRef: {name: {{ quote $secret.existingSecret }}, key: {{ quote $secret.key }}}
{{- end }}
{{- end }}

{{- define "duc-guard.env" -}}
{{ include "duc-guard.secretEnv" (list "HF_TOKEN" .Values.hubToken) }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* Takes a claim's name, or "" for a folder that lasts as long as the pod. */}}
{{- define "duc-guard.claimOrEmptyDir" -}}
{{ if . }}persistentVolumeClaim: {claimName: {{ quote . }}}{{ else }}emptyDir: {}{{ end }}
{{- end }}

{{- define "duc-guard.volumes" -}}
- name: shm
  emptyDir: {medium: Memory, sizeLimit: {{ .Values.shmSize }}}
- name: cache
  {{ include "duc-guard.claimOrEmptyDir" .Values.cache.existingClaim }}
{{- if eq .Values.guard.source "volume" }}
- name: guards
  persistentVolumeClaim: {claimName: {{ quote .Values.guard.existingClaim }}}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "duc-guard.volumeMounts" -}}
- {name: shm, mountPath: /dev/shm}
- {name: cache, mountPath: /home/vllm/.cache}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}
