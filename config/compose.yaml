# One server that needs tokens, on PostgreSQL. Its witness is an empty database on another machine,
# since one disk or one backup must not hold both. docs/safety.md says why.
# The password goes into a URL, so keep to letters and digits.
#
#   export POSTGRES_PASSWORD=...
#   export WITNESS_URL=postgresql://ids:PASSWORD@other-machine/ids_witness
#   docker compose -f config/compose.yaml up --detach --wait
#   docker compose -f config/compose.yaml exec ids segment-service tag create order
#   TOKEN=$(docker compose -f config/compose.yaml exec -T ids segment-service token create)
#   curl -H "Authorization: Bearer $TOKEN" localhost:8080/segment/order
name: segment-service

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: ids
      POSTGRES_DB: ids
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: during its first start the image runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ids]
      interval: 2s
      retries: 30
    restart: unless-stopped

  ids:
    build: ..
    command: [serve, --migrate]
    environment:
      SEGMENT_STORES: postgresql://ids:${POSTGRES_PASSWORD}@postgres/ids
      SEGMENT_WITNESSES: ${WITNESS_URL:?give the URL of a database on another machine}
      SEGMENT_AUTH: token
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - marks:/var/lib/segment-service
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped

volumes:
  postgres:
  marks:
