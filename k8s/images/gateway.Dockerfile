# From the repository's root:
#   docker build -f k8s/images/gateway.Dockerfile -t pagelens-gateway:0.1.0 .

FROM debian:trixie-slim AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS installed
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
# Bytecode is compiled now, because a read-only container could not keep it.
ENV PATH=/opt/uv/bin:$PATH UV_PROJECT_ENVIRONMENT=/opt/pagelens UV_PYTHON=/usr/bin/python3 \
    UV_FROZEN=1 UV_NO_DEV=1 UV_NO_EDITABLE=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /source
COPY pyproject.toml uv.lock ./
RUN uv sync --extra gateway --extra qdrant --extra tracing --no-install-project
COPY . ./
RUN uv sync --extra gateway --extra qdrant --extra tracing

FROM python
# PDFium draws nothing for a CJK font that is neither embedded nor installed.
# Liberation, Carlito and Caladea have the metrics of Office's fonts, so pages break where they did for the author.
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        fonts-noto-cjk fonts-liberation fonts-crosextra-carlito fonts-crosextra-caladea \
        libreoffice-writer-nogui libreoffice-calc-nogui libreoffice-impress-nogui \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp pagelens \
    && install -d -o pagelens -g pagelens /data
COPY --from=installed /opt/pagelens /opt/pagelens
ENV PATH=/opt/pagelens/bin:$PATH HOME=/tmp PAGELENS_DATA=/data/pagelens NUMBA_CACHE_DIR=/data/numba
USER 10001:10001
EXPOSE 50051 8080
ENTRYPOINT ["pagelens"]
CMD ["gateway", "--listen=0.0.0.0:50051", "--http=0.0.0.0:8080"]
