# The model to serve: a hub name, or a folder in the image or in extraVolumes.
model: HuggingFaceTB/SmolLM2-135M-Instruct
# Any further `vllm serve` flags, such as [--max-model-len, 8192].
extraArgs: []
# Servers to run. Ignored under autoscaling.
replicaCount: 1

# The image built from serving/Dockerfile.
image:
  # Where you pushed it; none is published.
  repository: duc-guard
  # Empty means the chart's appVersion.
  tag: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
  # Names of Secrets for a private registry.
  pullSecrets: []

# Which guard is loaded, and what callers may ask of it.
guard:
  # bundled (the package's guard for the model, or else the backstop alone), image, volume or hub.
  source: bundled
  # For image, an absolute folder; for volume, a folder inside the claim; for hub, a repository.
  location: ""
  # For volume, the PersistentVolumeClaim. It is mounted at /guards.
  existingClaim: ""
  # The mode of requests that name none. Quote "on" and "off", which YAML reads as booleans.
  defaultMode: "on"
  # The modes that callers may name. Empty keeps the server's default.
  allowedModes: []
  # The largest duc_strength that callers may ask for. Null keeps the server's default.
  maxStrength: null
  # Accept the mode induce, which causes loops.
  allowInduce: false
  # The share of default traffic that runs unguarded, as the control. 1 only observes.
  holdout: 0

# A log of the prompts that looped, at /loop-log/POD.jsonl. It holds users' text.
loopLog:
  # Write the log.
  enabled: false
  # The size cap for each pod.
  maxMegabytes: 64
  # A PersistentVolumeClaim that keeps the logs. Empty means that a log goes with its pod.
  existingClaim: ""

# The Hugging Face token, for gated models and private guards.
hubToken:
  # The Secret that holds it. Empty means no token.
  existingSecret: ""
  # Its key in the Secret.
  key: token

# The bearer token that callers must send.
apiKey:
  # The Secret that holds it. Empty leaves the API open to whoever can reach the Service.
  existingSecret: ""
  # Its key in the Secret.
  key: api-key

# Downloaded weights, compiled graphs and calibration stages.
cache:
  # A PersistentVolumeClaim that keeps them. Empty means that each new pod downloads again.
  existingClaim: ""

# The server's requests and limits, GPUs included.
resources:
  requests: {cpu: "2", memory: 8Gi}
  limits: {nvidia.com/gpu: 1}
# The size of /dev/shm, through which vLLM's processes talk. What is used counts as the pod's memory.
shmSize: 8Gi
# How long a server may take to download, load and compile before it is restarted.
startupSeconds: 1800
# How long running requests may take to finish when a pod stops.
shutdownSeconds: 60
# The Deployment's strategy. Kubernetes' default needs a spare GPU; without one, use {type: Recreate}.
strategy: {}

# The Service in front of the servers.
service:
  # ClusterIP, NodePort or LoadBalancer.
  type: ClusterIP
  # The port of the API and of /metrics.
  port: 8000
  # Annotations, such as those of a cloud load balancer.
  annotations: {}

# A Job that calibrates before each install or upgrade, and writes the guard to guard.location.
calibration:
  # Run the Job. Needs guard.source: volume.
  enabled: false
  # The tag of the image built with the calibrate extra. Empty means the server's tag plus "-calibrate".
  imageTag: ""
  # quick, full or paper. Empty keeps the command's default.
  preset: ""
  # A recipe file, such as /guards/recipe.toml.
  recipe: ""
  # A file of your own prompts, such as /guards/loops.jsonl.
  prompts: ""
  # A pretrained SAE, as `calibrate --sae` takes it.
  sae: ""
  # The Job's requests and limits.
  resources:
    requests: {cpu: "2", memory: 16Gi}
    limits: {nvidia.com/gpu: 1}

# Scraping by the Prometheus operator.
serviceMonitor:
  # Create the ServiceMonitor.
  enabled: false
  # The time between scrapes.
  interval: 15s
  # The labels by which your Prometheus selects it.
  labels: {}

# The recording and alert rules. They cover every release, so enable them in one release for each Prometheus.
prometheusRule:
  # Create the PrometheusRule.
  enabled: false
  # The labels by which your Prometheus selects it.
  labels: {}

# The Grafana dashboard. It covers every release, so enable it in one.
dashboard:
  # Create its ConfigMap.
  enabled: false
  # The labels by which Grafana's sidecar finds it.
  labels: {grafana_dashboard: "1"}

# A HorizontalPodAutoscaler on a metric of each pod. Needs a custom-metrics adapter: see docs/kubernetes.md.
autoscaling:
  # Create it.
  enabled: false
  # The fewest servers.
  minReplicas: 1
  # The most servers.
  maxReplicas: 4
  # The metric's name in the custom-metrics API.
  metric: vllm_num_requests_running
  # The average per pod to aim for.
  target: 32
  # How long the load must stay low before a server, which is slow to bring back, is removed.
  scaleDownSeconds: 600

# A PodDisruptionBudget for the servers.
podDisruptionBudget:
  # Create it.
  enabled: false
  # The servers that a node drain may take down at once: a count or a percentage.
  maxUnavailable: 1

# The rest applies to the servers and the calibration Job alike.

# The pod's security context. 2000:0 is the unprivileged user of vLLM's image.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 2000
  runAsGroup: 0
  fsGroup: 0
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
# The container's security context.
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
# An existing ServiceAccount, such as one with a cloud identity. Its Kubernetes API token is not mounted.
serviceAccountName: ""
# The RuntimeClass, where GPUs need one, such as nvidia.
runtimeClassName: ""
# Further environment variables, as in a container's env.
extraEnv: []
# Further volumes.
extraVolumes: []
# Where they are mounted.
extraVolumeMounts: []
# Further labels of the pods.
podLabels: {}
# Annotations of the pods.
podAnnotations: {}
# Labels that a node must have.
nodeSelector: {}
# Taints to tolerate, such as those of GPU nodes.
tolerations: []
# Node and pod affinity.
affinity: {}
