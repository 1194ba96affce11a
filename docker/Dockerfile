# Build from the project's root: docker build -f docker/Dockerfile -t brewery .
FROM python:3.11-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
# For example "[all]".
ARG EXTRAS=""
COPY pyproject.toml CMakeLists.txt README.md LICENSE /source/
COPY brewery /source/brewery
RUN python -m venv /opt/brewery && /opt/brewery/bin/pip install --no-cache-dir "/source${EXTRAS}"

FROM python:3.11-slim
# Compose may run it as the owner of the job's folder, so any user can make a key in /keys.
RUN useradd --uid 1000 --create-home brewer && install -d -m 1777 /keys && install -d -o brewer /job
COPY --from=build /opt/brewery /opt/brewery
ENV PATH=/opt/brewery/bin:$PATH
USER 1000
WORKDIR /job
ENTRYPOINT ["brewery"]
CMD ["--help"]
