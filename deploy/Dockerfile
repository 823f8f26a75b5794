# From the repository's root: docker build -f deploy/Dockerfile -t convoke .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/convoke /convoke

FROM debian:bookworm-slim
# Further Debian packages for the agents, such as "python3 make".
ARG AGENT_PACKAGES=""
# Debian withdraws a version when it fixes it, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git tini ${AGENT_PACKAGES} \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home convoke \
    && install -d -o convoke -g convoke -m 700 /var/lib/convoke /var/lib/convoke-blobs
COPY --from=build /convoke /usr/local/bin/convoke

# Agents cannot read CONVOKE_HOME, and their build caches go in HOME, so the two are apart.
ENV CONVOKE_HOME=/var/lib/convoke HOME=/home/convoke CONVOKE_LOG_FORMAT=json
USER 10001:10001
WORKDIR /home/convoke
EXPOSE 7420
# tini reaps what agents' commands leave behind, and passes SIGTERM to Convoke alone.
ENTRYPOINT ["tini", "--", "convoke"]
CMD ["--help"]
