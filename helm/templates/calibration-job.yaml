{{- if .Values.calibration.enabled }}
{{- $tag := .Values.calibration.imageTag | default (print (include "duc-guard.imageTag" .) "-calibrate") -}}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "duc-guard.metadata" (list . dict) | nindent 2 }}
  {{- /* A hook, because a server that waited for its guard would hold the GPU that this Job needs. */}}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  template:
    metadata:
      {{- include "duc-guard.podMetadata" (list . "calibration") | nindent 6 }}
    spec:
      {{- include "duc-guard.podSpec" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: calibrate
          image: "{{ .Values.image.repository }}:{{ $tag }}"
          {{- include "duc-guard.container" . | nindent 10 }}
          args:
            - calibrate
            - {{ quote .Values.model }}
            - {{ print "--out=" (include "duc-guard.guardLocation" .) | quote }}
            {{- range $flag := list "preset" "recipe" "prompts" "sae" }}
            {{- with get $.Values.calibration $flag }}
            - {{ printf "--%s=%s" $flag . | quote }}
            {{- end }}
            {{- end }}
          {{- with include "duc-guard.env" . }}
          env:
            {{- nindent 12 . }}
          {{- end }}
          resources:
            {{- toYaml .Values.calibration.resources | nindent 12 }}
          volumeMounts:
            {{- include "duc-guard.volumeMounts" . | nindent 12 }}
            - {name: guards, mountPath: /guards}
      volumes:
        {{- include "duc-guard.volumes" . | nindent 8 }}
{{- end }}
