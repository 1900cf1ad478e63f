# The server of a cluster. It compiles nothing, so it has no toolchain.
FROM python:3.12-slim-bookworm

RUN --mount=type=bind,target=/src,rw pip install --no-cache-dir '/src[cluster,postgres]' \
    && useradd --create-home --uid 10001 cktune

USER 10001
WORKDIR /home/cktune
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
ENTRYPOINT ["cktune"]
# This refuses to start unless CKTUNE_TOKEN is set.
CMD ["serve", "--host=0.0.0.0"]
