# Values for vLLM's production-stack chart, which runs plain `vllm serve`. See docs/kubernetes.md.
servingEngineSpec:
  securityContext:
    fsGroup: 0 # Lets the image's user write to the model volume.
  modelSpec:
    - name: duc-guard # Becomes part of the Prometheus job name, which the DucGuardNotLoaded alert looks for.
      repository: registry.example.com/duc-guard
      tag: "0.1.0"
      modelURL: HuggingFaceTB/SmolLM2-135M-Instruct
      replicaCount: 4
      requestCPU: 4
      requestMemory: 16Gi
      requestGPU: 1
      env:
        - {name: DUC_GUARD, value: auto}
        - {name: DUC_GUARD_HOLDOUT, value: "0.05"}
