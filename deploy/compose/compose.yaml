# Start it with ./up, which makes ./secrets and the workers' token.
name: convoke

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-trust: &trust
  CONVOKE_SERVER_CA: /etc/convoke/ca/ca.pem
  # The system's authorities, and ours for Redis.
  SSL_CERT_DIR: /etc/ssl/certs:/etc/convoke/ca

services:
  redis:
    <<: *confined
    image: redis:7.4-bookworm
    user: redis
    command:
      [redis-server, /etc/redis/redis.conf, --tls-cert-file, /etc/redis/cert.pem, --tls-key-file, /etc/redis/key.pem]
    volumes:
      - ./secrets/redis:/etc/redis:ro
      - redis:/data
    networks: [store]
    healthcheck:
      # Being asked for the password shows that it is up, with no need to know it.
      test: redis-cli --tls --insecure ping | grep -q NOAUTH
      interval: 5s

  coordinator:
    <<: *confined
    image: convoke
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
      args:
        AGENT_PACKAGES: ${AGENT_PACKAGES:-}
    networks: [default, store]
    command: [serve, --listen, "0.0.0.0:7420", --blobs, /var/lib/convoke-blobs]
    env_file: secrets/coordinator.env
    environment:
      <<: *trust
      CONVOKE_TLS_CERT: /etc/convoke/tls/cert.pem
      CONVOKE_TLS_KEY: /etc/convoke/tls/key.pem
      # For `docker compose exec coordinator convoke ...`.
      CONVOKE_SERVER: https://localhost:7420
    ports: ["${CONVOKE_PUBLISH:-127.0.0.1:7420}:7420"]
    volumes:
      - ./secrets/ca:/etc/convoke/ca:ro
      - ./secrets/coordinator:/etc/convoke/tls:ro
      - ./config.toml:/var/lib/convoke/config.toml:ro
      - coordinator:/var/lib/convoke
      - blobs:/var/lib/convoke-blobs
      - /tmp
    depends_on:
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, curl, -fsS, --cacert, /etc/convoke/ca/ca.pem, "https://localhost:7420/readyz"]
      interval: 5s
    stop_grace_period: 30s

  worker:
    <<: *confined
    image: ${WORKER_IMAGE:-convoke}
    networks: [default, store]
    command: [worker, --metrics-listen, "127.0.0.1:7421"]
    # A worker's secrets are variables, never files: its agents can read its files, but not its environment.
    env_file:
      - secrets/worker.env
      - secrets/providers.env
      - { path: secrets/worker-token.env, required: false }
    environment:
      <<: *trust
      CONVOKE_SERVER: https://coordinator:7420
    volumes:
      - ./secrets/ca:/etc/convoke/ca:ro
      - ./config.toml:/var/lib/convoke/config.toml:ro
      - /var/lib/convoke
      - /home/convoke
      - /tmp
    depends_on:
      coordinator: { condition: service_healthy }
    healthcheck:
      test: [CMD, curl, -fsS, "http://127.0.0.1:7421/readyz"]
      interval: 10s
    # A drain lets requests and tools in flight finish.
    stop_grace_period: 15m
    deploy:
      replicas: ${WORKERS:-2}

networks:
  store:
    internal: true

volumes:
  blobs:
  coordinator:
  redis:
