apiVersion: v2
name: duc-guard
description: vLLM's OpenAI-compatible server, guarded against loops.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
