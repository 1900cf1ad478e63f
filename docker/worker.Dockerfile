# A worker, with ROCm's own compiler and HIP runtime. Give it /dev/kfd and /dev/dri.
ARG ROCM_VERSION=6.4.3
FROM rocm/dev-ubuntu-24.04:${ROCM_VERSION}

RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ python3-venv \
    && rm -rf /var/lib/apt/lists/*
RUN --mount=type=bind,target=/src,rw python3 -m venv /opt/cktune \
    && /opt/cktune/bin/pip install --no-cache-dir '/src[cluster]' \
    && useradd --create-home --uid 10001 cktune \
    && install --directory --owner=cktune /var/cache/cktune

# CK is downloaded into the cache at the first start.
ENV PATH=/opt/cktune/bin:$PATH CKTUNE_CACHE=/var/cache/cktune
USER 10001
WORKDIR /home/cktune
ENTRYPOINT ["cktune"]
CMD ["worker", "--backend=rocm"]
