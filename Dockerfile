# The image listens on all addresses, so it does not start until it has a store and `auth` is set:
#
#   docker run -p 8080:8080 -e SEGMENT_STORES -e SEGMENT_WITNESSES -e SEGMENT_AUTH=token IMAGE
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY migrations migrations
COPY segment_service segment_service
RUN python -m venv /opt/segment-service \
    && /opt/segment-service/bin/pip install --no-cache-dir -c constraints.txt \
        '.[mysql,redis,zookeeper]'

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin segment \
    && install --directory --owner segment /var/lib/segment-service
COPY --from=build /opt/segment-service /opt/segment-service

ENV PATH=/opt/segment-service/bin:$PATH \
    SEGMENT_HOST=0.0.0.0 \
    SEGMENT_DATA_DIR=/var/lib/segment-service

# Holds the marks that show when a store went back in time. Give each container its own.
VOLUME /var/lib/segment-service
USER 10001
EXPOSE 8080

# /healthz and not /readyz: a restart during a store outage would lose the buffered IDs.
HEALTHCHECK --interval=10s --timeout=5s --start-period=15s \
    CMD python -m segment_service.node.probe

ENTRYPOINT ["segment-service"]
CMD ["serve"]
