# A gateway replica: see docs/how-to/replicas.md. Add your own servers in an image that is built on this one.
FROM python:3.12-slim

COPY pyproject.toml constraints.txt README.md LICENSE /tmp/tooltare/
COPY src /tmp/tooltare/src
RUN pip install --no-cache-dir --constraint /tmp/tooltare/constraints.txt '/tmp/tooltare[redis,otel]' \
    && rm -r /tmp/tooltare \
    && useradd --create-home --uid 10001 tooltare \
    && install -d -o tooltare -m 700 /var/lib/tooltare

USER 10001
ENV TOOLTARE_HOME=/var/lib/tooltare
WORKDIR /home/tooltare
EXPOSE 8765
HEALTHCHECK CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8765/healthz')"]
ENTRYPOINT ["tooltare"]
CMD ["serve", "--http", "0.0.0.0:8765", "--config", "/etc/tooltare/tooltare.toml"]
