# docker compose up                            The server, the sidecar and two agents.
# docker compose up --scale guided=4           More agents, each with a run of its own.
# docker compose exec server cat /token/token  What the dashboard, at 127.0.0.1:8000, asks for.
name: davf

x-davf: &davf
  image: davf
  pull_policy: never # It is built here, and is in no registry.
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

x-client: &client
  <<: *davf
  environment:
    DAVF_ADDRESS: server:50051
  volumes: ["token:/token:ro"]
  depends_on:
    server: { condition: service_healthy }

x-health: &health
  interval: 10s
  timeout: 10s
  start_period: 60s

services:
  server:
    <<: *davf
    build: .
    command: davf-server --only grpc
    restart: unless-stopped
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["data:/data", "token:/token"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import davf; exit(not davf.connect('127.0.0.1:50051').healthy())"]

  sidecar:
    <<: *client
    command: davf-server --only rest --agent-address 127.0.0.1:50051
    restart: unless-stopped
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - >-
          from http.client import HTTPConnection; sidecar = HTTPConnection('127.0.0.1:8000');
          sidecar.request('GET', '/readyz'); exit(sidecar.getresponse().status != 200)

  algorithm1:
    <<: *client
    command: davf-agent train --agent algorithm1 --method gcn --env davf/FourRooms22-v0 --steps 2000000

  guided:
    <<: *client
    command: davf-agent train --agent guided --env davf/Maze25-v0 --steps 2000000

volumes:
  data:
  token:
