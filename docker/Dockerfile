# One image for the scheduler, the workers, the dashboard and the simulator. Build it from the repository's root:
#   docker build -f docker/Dockerfile -t batchkit:local .
FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/batchkit
COPY . /source
RUN /opt/batchkit/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[cluster,parquet]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --create-home batchkit
COPY --from=build /opt/batchkit /opt/batchkit
ENV PATH=/opt/batchkit/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/batchkit
CMD ["batchkit", "--help"]
