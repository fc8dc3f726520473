# Chart values that turn on every optional object and field.
model: org/model
extraArgs: [--max-model-len, 1000000, --gpu-memory-utilization, 0.8, --kernel-config, '{"a": "b: c"}']
image: {repository: registry.example.com/duc-guard, tag: "7", pullSecrets: [registry]}
guard:
  source: volume
  existingClaim: guards
  location: model-v1
  defaultMode: steer
  allowedModes: ["off", "on", steer]
  maxStrength: 2.5
  allowInduce: true
  holdout: 0.05
loopLog: {enabled: true, maxMegabytes: 8, existingClaim: loops}
hubToken: {existingSecret: hub}
apiKey: {existingSecret: api}
cache: {existingClaim: cache}
startupSeconds: 3601
strategy: {type: Recreate}
service: {type: LoadBalancer, port: 80, annotations: {example.com/internal: "true"}}
calibration: {enabled: true, preset: full, recipe: /guards/r.toml, prompts: /guards/p.jsonl, sae: org/sae}
serviceMonitor: {enabled: true, labels: {release: monitoring}}
prometheusRule: {enabled: true, labels: {release: monitoring}}
dashboard: {enabled: true}
autoscaling: {enabled: true}
podDisruptionBudget: {enabled: true, maxUnavailable: 25%}
serviceAccountName: models
runtimeClassName: nvidia
extraEnv: [{name: VLLM_LOGGING_LEVEL, value: DEBUG}]
extraVolumes: [{name: weights, persistentVolumeClaim: {claimName: weights}}]
extraVolumeMounts: [{name: weights, mountPath: /weights}]
podLabels: {team: search, app.kubernetes.io/component: must-not-win}
podAnnotations: {example.com/owner: search}
nodeSelector: {pool: gpu}
tolerations: [{key: nvidia.com/gpu, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: fast, operator: Exists}]}}
