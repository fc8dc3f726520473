{{- $guard := .Values.guard -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "duc-guard.metadata" (list . dict) | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicaCount }}
  {{- end }}
  {{- with .Values.strategy }}
  strategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- /* The start itself, and ten minutes to pull the image. */}}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 600 }}
  selector:
    matchLabels:
      {{- include "duc-guard.serverLabels" . | nindent 6 }}
  template:
    metadata:
      {{- include "duc-guard.podMetadata" (list . "server") | nindent 6 }}
    spec:
      {{- include "duc-guard.podSpec" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.shutdownSeconds 30 }}
      containers:
        - name: server
          image: "{{ .Values.image.repository }}:{{ include "duc-guard.imageTag" . }}"
          {{- include "duc-guard.container" . | nindent 10 }}
          args:
            - serve
            - {{ quote .Values.model }}
            {{- with include "duc-guard.guardLocation" . }}
            - {{ print "--guard=" . | quote }}
            {{- end }}
            - --default-mode={{ $guard.defaultMode }}
            {{- with $guard.allowedModes }}
            - --allowed-modes={{ join "," . }}
            {{- end }}
            {{- with $guard.maxStrength }}
            - --max-strength={{ . }}
            {{- end }}
            {{- if $guard.allowInduce }}
            - --allow-induce
            {{- end }}
            - --holdout={{ $guard.holdout }}
            {{- if .Values.loopLog.enabled }}
            - --loop-log=/loop-log/$(POD_NAME).jsonl
            - --loop-log-mb={{ int .Values.loopLog.maxMegabytes }}
            {{- end }}
            - --port=8000
            - --shutdown-timeout={{ int .Values.shutdownSeconds }}
            {{- range .Values.extraArgs }}
            {{- /* toJson keeps 1000000 from becoming 1e+06. */}}
            - {{ ternary . (toJson .) (kindIs "string" .) | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- include "duc-guard.secretEnv" (list "VLLM_API_KEY" .Values.apiKey) | nindent 12 }}
            {{- include "duc-guard.env" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: {{ div (add .Values.startupSeconds 9) 10 }}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            {{- /* Keeps accepting requests until the Service has dropped this pod. */}}
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            {{- include "duc-guard.volumeMounts" . | nindent 12 }}
            {{- if eq $guard.source "volume" }}
            - {name: guards, mountPath: /guards, readOnly: true}
            {{- end }}
            {{- if .Values.loopLog.enabled }}
            - {name: loop-log, mountPath: /loop-log}
            {{- end }}
      volumes:
        {{- include "duc-guard.volumes" . | nindent 8 }}
        {{- if .Values.loopLog.enabled }}
        - name: loop-log
          {{ include "duc-guard.claimOrEmptyDir" .Values.loopLog.existingClaim }}
        {{- end }}
