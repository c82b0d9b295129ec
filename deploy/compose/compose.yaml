# Three controllers, two zones and a bastion, with hosts to check. ./up starts it.
#
#   control:  controller1..3, agent-near, agent-far, alerts
#   near:     agent-near, web1, web2
#   edge:     agent-far, bastion
#   far:      bastion, db1, db2
x-muster: &muster
  image: ${MUSTER_IMAGE:-muster}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: on-failure
  networks: [control]

x-controller: &controller
  MUSTER_LISTEN: 0.0.0.0:7400
  MUSTER_HTTP: 0.0.0.0:7443
  # The ports are published on loopback alone. Anywhere else, remove this or put TLS in front.
  MUSTER_HTTP_BEHIND_PROXY: "true"
  MUSTER_HTTP_URL: http://localhost:7443

x-agent: &agent
  <<: *muster
  command: [agent, --identity, /keys/id, --known-hosts, /keys/known_hosts]
  stop_grace_period: 75s

x-host: &host
  image: ${MUSTER_HOST_IMAGE:-muster-demo-host}
  init: true
  volumes: ["host-keys:/host-keys:ro"]

services:
  controller1:
    <<: *muster
    hostname: controller1
    command: [controller]
    environment: *controller
    ports: ["127.0.0.1:${PAGE1-7443}:7443"]
    volumes: ["controller1:/var/lib/muster", "fleet:/fleet:ro"]
  controller2:
    <<: *muster
    hostname: controller2
    command: [controller, "--join=${JOIN_CONTROLLER2:-}"]
    environment: *controller
    ports: ["127.0.0.1:${PAGE2-7444}:7443"]
    volumes: ["controller2:/var/lib/muster", "fleet:/fleet:ro"]
  controller3:
    <<: *muster
    hostname: controller3
    command: [controller, "--join=${JOIN_CONTROLLER3:-}"]
    environment: *controller
    ports: ["127.0.0.1:${PAGE3-7445}:7443"]
    volumes: ["controller3:/var/lib/muster", "fleet:/fleet:ro"]

  agent-near:
    <<: *agent
    hostname: agent-near
    environment: {MUSTER_JOIN: "${JOIN_NEAR:-}"}
    networks: [control, near]
    volumes: ["agent-near:/var/lib/muster", "agent-keys:/keys:ro"]
  agent-far:
    <<: *agent
    hostname: agent-far
    environment: {MUSTER_JOIN: "${JOIN_FAR:-}"}
    networks: [control, edge]
    volumes: ["agent-far:/var/lib/muster", "agent-keys:/keys:ro"]

  # The command line, as the admin: docker compose run --rm muster status
  muster:
    <<: *muster
    profiles: [tools]
    restart: "no"
    environment: {MUSTER_CREDENTIALS: /var/lib/muster/admin.json}
    volumes: ["controller1:/var/lib/muster", "fleet:/fleet"]

  # All below stands in for your own fleet.
  setup:
    <<: *host
    build:
      context: fleet
      args: {BASE: "${MUSTER_HOST_BASE:-debian:bookworm-slim}"}
    profiles: [tools]
    command: [/demo/setup]
    network_mode: none
    volumes: ["host-keys:/host-keys", "agent-keys:/keys", "fleet:/fleet"]
  web1: {<<: *host, networks: [near]}
  web2: {<<: *host, networks: [near]}
  bastion: {<<: *host, networks: [edge, far]}
  db1: {<<: *host, networks: [far]}
  db2: {<<: *host, networks: [far]}
  alerts: {<<: *host, command: [/demo/print-alerts], user: nobody, volumes: [], networks: [control]}

networks:
  control: {}
  near: {internal: true}
  edge: {internal: true}
  far: {internal: true}

volumes:
  controller1: {}
  controller2: {}
  controller3: {}
  agent-near: {}
  agent-far: {}
  agent-keys: {}
  host-keys: {}
  fleet: {}
