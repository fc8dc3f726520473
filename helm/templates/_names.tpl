{{/* Always holds "duc-guard": it becomes the Prometheus job, which the DucGuardNotLoaded alert looks for. */}}
{{- define "duc-guard.name" -}}
{{ .Release.Name }}{{ if not (contains "duc-guard" .Release.Name) }}-duc-guard{{ end }}
{{- end }}

{{- define "duc-guard.releaseLabels" -}}
app.kubernetes.io/name: duc-guard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "duc-guard.labels" -}}
{{ include "duc-guard.releaseLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The component keeps the calibration pod out of the Service and the disruption budget. */}}
{{- define "duc-guard.serverLabels" -}}
{{ include "duc-guard.releaseLabels" . }}
app.kubernetes.io/component: server
{{- end }}

{{/* An object's metadata. Takes (list $ extraLabels). */}}
{{- define "duc-guard.metadata" -}}
{{- $root := first . -}}
name: {{ include "duc-guard.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "duc-guard.labels" $root | fromYaml) (last . | default dict) | toYaml | nindent 2 }}
{{- end }}

{{- define "duc-guard.imageTag" -}}
{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* What --guard is given. */}}
{{- define "duc-guard.guardLocation" -}}
{{ if eq .Values.guard.source "volume" }}/guards/{{ end }}{{ .Values.guard.location }}
{{- end }}
