# Added to docker-compose.yml, this lets the workers use the schedd of the host that they run on.
x-access-point: &access-point
  environment:
    _CONDOR_COLLECTOR_HOST: ${GRIDEX_COLLECTOR:?set it in .env}
    _CONDOR_SCHEDD_HOST: ${GRIDEX_SCHEDD:?set it in .env}
    _CONDOR_SEC_TOKEN_DIRECTORY: /etc/gridex/tokens
    _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS: IDTOKENS
  volumes:
    # The schedd writes event logs and output here, so the path must be the same on the host and in the container.
    - /var/lib/gridex/access-points:/var/lib/gridex/access-points
    - /etc/gridex:/etc/gridex:ro
    # Event logs have timestamps in the host's time zone.
    - /etc/localtime:/etc/localtime:ro

services:
  worker: *access-point
  slow-worker: *access-point
