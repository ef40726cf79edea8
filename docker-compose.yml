# One server, with its models in a SQLite file, on port 8000:
#
#   GDA_API_KEY=... docker compose up
#
# Or a replica with its models in PostgreSQL, on port 8001:
#
#   GDA_API_KEY=... POSTGRES_PASSWORD=... docker compose --profile postgres up replica

x-service: &service
  build: .
  restart: unless-stopped
  init: true
  # Longer than GDA_SHUTDOWN_TIMEOUT, so that requests in flight can finish.
  stop_grace_period: 35s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-keys: &keys
  GDA_API_KEY: ${GDA_API_KEY:?set it to a long random secret, such as the output of openssl rand -hex 32}
  # Optional: allows everything that stores nothing. Empty means that there is no such key.
  GDA_READ_API_KEY: ${GDA_READ_API_KEY:-}

services:
  gda-service:
    <<: *service
    environment: *keys
    # Loopback only: keys travel in clear, so put a TLS proxy in front before publishing further.
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  replica:
    <<: *service
    profiles: [postgres]
    environment:
      <<: *keys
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
