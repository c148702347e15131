# The team server on PostgreSQL and SeaweedFS. `make up` writes the secrets to .env and starts it.
name: oneread

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?run make up}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run make up}

services:
  db:
    image: postgres:15.14-bookworm
    command: [postgres, -p, "5432", -c, "listen_addresses=0.0.0.0"]
    environment:
      POSTGRES_USER: oneread
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
      POSTGRES_DB: oneread
      PGDATA: /var/lib/postgresql/data
    volumes: ["db:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, oneread]
      interval: 5s
      retries: 20
    stop_grace_period: 60s
    restart: unless-stopped

  s3:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [weed]
    command:
      - server
      - -dir=/data
      # Only the S3 port asks for keys, so the others stay on the container's loopback.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.port=9333
      # With the default, 19333, SeaweedFS 4.18 redirects its own parts to the master that they have
      # reached, and a race in that can leave it spinning on a whole core.
      - -master.port.grpc=9334
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.port=8080
      - -volume.max=0
      - -filer.port=8888
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *s3-keys
    volumes: ["artifacts:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      retries: 20
    # SeaweedFS can take over 20 s to stop, and Docker would kill it after 10.
    stop_grace_period: 60s
    restart: unless-stopped

  server:
    build: .
    command: [oneread, serve, --auth, --host, 0.0.0.0, --port, "5000", --workspace, /workspace]
    environment:
      <<: *s3-keys
      AWS_EC2_METADATA_DISABLED: "true"
      MLFLOW_S3_ENDPOINT_URL: http://s3:8333
      ONEREAD_ARTIFACTS: s3://oneread
      ONEREAD_DATABASE: postgresql://oneread:${POSTGRES_PASSWORD:?run make up}@db:5432/oneread
      ONEREAD_ADMIN_PASSWORD: ${ONEREAD_ADMIN_PASSWORD:?run make up}
      ONEREAD_RESET_ADMIN: ${ONEREAD_RESET_ADMIN:-0}
      ONEREAD_HOSTNAMES: ${ONEREAD_HOSTNAMES:-localhost}
    ports: ["127.0.0.1:${ONEREAD_PORT:-5000}:5000"]
    # The vault and its key. They are in neither the database nor the bucket.
    volumes: ["workspace:/workspace"]
    depends_on:
      db: {condition: service_healthy}
      s3: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/ready')"]
      interval: 5s
      start_period: 60s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

volumes:
  db:
  artifacts:
  workspace:
