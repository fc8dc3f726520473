# From the repository root:
#   docker build -f serving/Dockerfile -t duc-guard:0.1.0 .
#   docker build -f serving/Dockerfile -t duc-guard:0.1.0-calibrate --build-arg EXTRAS='[calibrate]' .
FROM vllm/vllm-openai:v0.36.0

ARG EXTRAS=""
# The constraints make a version conflict fail the build, instead of replacing what vLLM was built against.
RUN --mount=type=bind,target=/src \
    uv pip list --system --format freeze | grep -E '^(torch|transformers|vllm)==' > /tmp/constraints.txt \
    && uv pip install --system --no-cache --constraint /tmp/constraints.txt "/src${EXTRAS}" \
    && rm /tmp/constraints.txt

# The base image's own unprivileged user, by number so that Kubernetes can verify runAsNonRoot.
USER 2000:0
ENV HOME=/home/vllm USER=vllm
WORKDIR /home/vllm
EXPOSE 8000
ENTRYPOINT ["duc-guard"]
CMD ["--help"]
