FROM python:3.14-slim AS build

RUN python -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH

WORKDIR /src
COPY pyproject.toml README.md constraints.txt ./
COPY service/ service/
RUN pip install --no-cache-dir -c constraints.txt ".[postgres]"


FROM python:3.14-slim

# A new volume takes its owner from the image's /data, so the service can write to it.
RUN groupadd --gid 10001 gda \
    && useradd --uid 10001 --gid gda --create-home --shell /usr/sbin/nologin gda \
    && install -d -o gda -g gda /data

COPY --from=build /opt/venv /opt/venv

# Published ports arrive on the container's outer address, not its loopback. The service
# therefore refuses to start here without GDA_API_KEY or --no-auth.
ENV PATH=/opt/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    GDA_HOST=0.0.0.0 \
    GDA_PORT=8000 \
    GDA_DATABASE=/data/gda.db

# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000

# The image has no curl. Unlike urllib, http.client ignores any HTTP_PROXY given to the container.
HEALTHCHECK --interval=10s --timeout=5s --start-period=15s \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['GDA_PORT']), timeout=4); c.request('GET', '/health/ready'); sys.exit(c.getresponse().status != 200)"]

CMD ["gda-service", "serve"]
