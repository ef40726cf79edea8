# One server, with its models in a SQLite file, on port 8000:
#
#   export GDA_API_KEY=$(openssl rand -hex 32); echo "$GDA_API_KEY"
#   docker compose up
#
# Or a replica with its models in PostgreSQL, on port 8001:
#
#   POSTGRES_PASSWORD=... docker compose --profile postgres up replica

x-service: &service
  build: .
  restart: unless-stopped
  init: true
  # Longer than GDA_SHUTDOWN_TIMEOUT, so that requests in flight can finish.
  stop_grace_period: 35s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  GDA_API_KEY: ${GDA_API_KEY:?set it to a long random secret, such as the output of openssl rand -hex 32}
  # These are passed on if they are set. docs/operations.md says what each does.
  GDA_WORKERS:
  GDA_READ_API_KEY:
  GDA_ALLOWED_HOSTS:
  GDA_ACCESS_LOG:
  GDA_LOG_LEVEL:
  GDA_BLAS_THREADS:
  GDA_HELPER_PROCESSES:
  GDA_CACHE_BYTES:
  GDA_MAX_INFLIGHT_BYTES:
  GDA_MAX_QUEUED_JOBS:
  GDA_MAX_HEADER_BYTES:
  GDA_UPLOAD_TIMEOUT:
  GDA_KEEP_ALIVE_TIMEOUT:
  GDA_SHUTDOWN_TIMEOUT:
  GDA_MAX_JSON_BYTES:
  GDA_MAX_FILE_BYTES:
  GDA_MAX_REQUEST_CELLS:
  GDA_MAX_REPLY_CELLS:
  GDA_MAX_FULL_FEATURES:
  GDA_MAX_FEATURES:
  GDA_MAX_CLASSES:
  GDA_MAX_MODEL_BYTES:
  GDA_MAX_OPERATIONS:

services:
  gda-service:
    <<: *service
    environment: *settings
    # Loopback only: keys travel in clear, so put a TLS proxy in front before publishing further.
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  replica:
    <<: *service
    profiles: [postgres]
    environment:
      <<: *settings
      GDA_DATABASE: postgresql://gda@postgres/gda
      # libpq reads this, so the password needs no URL escaping and is in no logged address.
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    ports: ["127.0.0.1:8001:8000"]
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    profiles: [postgres]
    environment:
      POSTGRES_USER: gda
      POSTGRES_DB: gda
      # Compose would demand a required variable even with this profile off. So it is left
      # empty, and the image refuses to create a database without a password.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    restart: unless-stopped
    volumes: ["postgres-data:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: while the database is being created, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gda]
      interval: 5s
      timeout: 3s
      retries: 10

volumes:
  data:
  postgres-data:
