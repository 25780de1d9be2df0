FROM node:26-slim AS plotly
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm run bundle

# htcondor and orjson have no build for Python 3.15.
FROM python:3.14-slim-trixie AS base
ENV DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
    && apt-get install -y --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/*
# To submit to the host's schedd, this must be the id of the host's user that owns the test jobs.
ARG GRIDEX_UID=1000
RUN useradd --uid "$GRIDEX_UID" --home-dir /var/lib/gridex gridex \
    && install -d -o gridex -g gridex /var/lib/gridex
COPY . /opt/gridex/source
COPY --from=plotly /build/dashboard/vendor /opt/gridex/source/dashboard/vendor
RUN python3 -m venv /opt/gridex \
    && /opt/gridex/bin/pip install --no-cache-dir --constraint /opt/gridex/source/requirements.txt /opt/gridex/source
ENV PATH=/opt/gridex/bin:$PATH GRIDEX_HOME=/var/lib/gridex MALLOC_ARENA_MAX=1

FROM base AS sandbox
RUN apt-get update \
    && apt-get install -y --no-install-recommends condor postgresql redis-server \
    && rm -rf /var/lib/apt/lists/*
USER gridex
CMD ["gridex", "up", "--sandbox", "--bind", "0.0.0.0"]

FROM base AS gridex
USER gridex
CMD ["gridex", "web", "--bind", "0.0.0.0"]
