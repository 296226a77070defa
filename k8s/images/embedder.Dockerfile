# From the repository's root:
#   docker build -f k8s/images/embedder.Dockerfile -t pagelens-embedder:0.1.0-cuda .
#
# --build-arg EXTRA=...
#   colqwen  visual models, on torch's own flash attention kernel
#   flash    the same with flash-attn, which is compiled here
#   local    the text model on a CPU
#
# torch's wheels bring the CUDA libraries and the node brings the driver. No image holds weights.
ARG EXTRA=colqwen

FROM debian:trixie-slim AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

# torch.compile and Triton build small C extensions when the model starts.
FROM python AS compiler
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ python3-dev \
    && rm -rf /var/lib/apt/lists/*

FROM compiler AS installer
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
# Bytecode is compiled now, because a read-only container could not keep it.
ENV PATH=/opt/uv/bin:$PATH UV_PROJECT_ENVIRONMENT=/opt/pagelens UV_PYTHON=/usr/bin/python3 \
    UV_FROZEN=1 UV_NO_DEV=1 UV_NO_EDITABLE=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /source
COPY pyproject.toml uv.lock ./

FROM installer AS local-packages
RUN uv sync --extra local --extra tracing --no-install-project

FROM installer AS colqwen-packages
RUN uv sync --extra colqwen --extra tracing --no-install-project

FROM colqwen-packages AS flash-packages
# The toolkit must be the CUDA release that the locked torch was built with.
COPY --from=nvidia/cuda:13.0.3-devel-ubuntu24.04 /usr/local/cuda-13.0 /usr/local/cuda
# 80 covers Ampere and Ada, and 90 Hopper. Add 100 or 120 for Blackwell.
ARG FLASH_ATTN_CUDA_ARCHS="80;90"
ENV PATH=/opt/pagelens/bin:$PATH CUDA_HOME=/usr/local/cuda FLASH_ATTENTION_FORCE_BUILD=TRUE
RUN uv pip install --python /opt/pagelens ninja packaging psutil setuptools wheel \
    && uv sync --extra flash --extra tracing --no-install-project --inexact --no-build-isolation-package flash-attn
# The embedder would pass over a flash-attn that does not load, so that must fail the build.
RUN python -c "import flash_attn"

FROM ${EXTRA}-packages AS installed
ARG EXTRA
COPY . ./
RUN uv sync --extra "$EXTRA" --extra tracing --inexact

FROM python AS local-system
FROM compiler AS colqwen-system
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Where GKE's device plugin mounts the driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
FROM colqwen-system AS flash-system

FROM ${EXTRA}-system
RUN useradd --uid 10001 --user-group --home-dir /tmp pagelens \
    && install -d -o pagelens -g pagelens /models /cache
COPY --from=installed /opt/pagelens /opt/pagelens
ENV PATH=/opt/pagelens/bin:$PATH HOME=/tmp HF_HOME=/models XDG_CACHE_HOME=/cache
USER 10001:10001
EXPOSE 50052
ENTRYPOINT ["pagelens"]
CMD ["embedder", "--listen=0.0.0.0:50052"]
