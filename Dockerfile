# The team server. Task code never runs here, so there is no torch.
FROM python:3.11.13-slim-bookworm

COPY pyproject.toml constraints.txt README.md /build/
COPY src /build/src
RUN pip install --no-cache-dir --constraint /build/constraints.txt "/build[server]" \
    && rm -r /build \
    && useradd --uid 10001 --create-home oneread \
    && install --directory --owner oneread --mode 700 /workspace

USER oneread
WORKDIR /workspace
EXPOSE 5000
CMD ["oneread", "serve", "--auth", "--host", "0.0.0.0", "--workspace", "/workspace"]
