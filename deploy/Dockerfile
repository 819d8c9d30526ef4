# From the project's root: docker build -f deploy/Dockerfile -t baton .
FROM node:22-bookworm-slim AS build
WORKDIR /source
COPY . .
RUN npm pack --pack-destination /tmp

FROM node:22-bookworm-slim
# Sessions run their commands in this image. Build your own on top of it, with the tools that they need.
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates curl git nats-server procps tini \
  && rm -rf /var/lib/apt/lists/*
RUN --mount=from=build,source=/tmp,target=/packed \
  npm install --global /packed/baton-*.tgz \
  && npm cache clean --force \
  && install -d -o node -g node -m 700 /var/lib/baton
# Outside agents for its nodes, as in --build-arg AGENTS="claude codex". Each is under its makers' licence.
# They lie outside Baton's home, which a volume hides.
ARG AGENTS=""
RUN if [ -n "$AGENTS" ]; then \
  BATON_HOME=/opt/baton baton agent install $AGENTS && chmod -R a+rX /opt/baton && npm cache clean --force; fi
ENV PATH=$PATH:/opt/baton/agents/programs/claude/node_modules/.bin
ENV PATH=$PATH:/opt/baton/agents/programs/codex/node_modules/.bin
ENV PATH=$PATH:/opt/baton/agents/programs/gemini/node_modules/.bin
ENV PATH=$PATH:/opt/baton/agents/programs/opencode/node_modules/opencode/bin
ENV BATON_HOME=/var/lib/baton
# Whoever reads a container's log must not be able to sign in with it. `baton open` prints a link.
ENV BATON_NO_LOGIN_LINK=1
WORKDIR /home/node
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 7420
# Commands leave orphans, and something must reap them.
ENTRYPOINT ["tini", "--", "baton"]
CMD ["up", "--listen", "0.0.0.0"]
