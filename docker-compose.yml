# Three brokers. From the host they are localhost:9092, 9093 and 9094, and from other containers on this network
# broker-1:9092, broker-2:9092 and broker-3:9092. The console is at http://localhost:8080, and at 8081 and 8082 if
# broker-1 is down. See docs/deployment.md.

x-broker: &broker
  image: ${FLOTILLA_IMAGE:-flotilla:local}
  restart: unless-stopped
  # Time to hand leadership over.
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  # A client is told the addresses of the listener that it came in by, so each side gets addresses that it can reach.
  FLOTILLA_LISTEN: containers://0.0.0.0:9092,host://0.0.0.0:19092
  FLOTILLA_HTTP_LISTEN: 0.0.0.0:8080
  FLOTILLA_PEER_LISTEN: 0.0.0.0:9192
  # Safe only because the ports below are published on loopback. docker-compose.tls.yml turns TLS on.
  FLOTILLA_INSECURE: "true"
  FLOTILLA_PEERS: 1=broker-1:9192,2=broker-2:9192,3=broker-3:9192

services:
  broker-1:
    <<: *broker
    # The other two wait for this one, so that the image is built once.
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: [RUST_IMAGE, RUNTIME_IMAGE]
    environment:
      <<: *environment
      FLOTILLA_NODE_ID: 1
      FLOTILLA_ADVERTISE: containers://broker-1:9092,host://127.0.0.1:9092
      FLOTILLA_HTTP_ADVERTISE: localhost:8080
    ports: ["127.0.0.1:9092:19092", "127.0.0.1:8080:8080"]
    volumes: ["data-1:/var/lib/flotilla"]

  broker-2:
    <<: *broker
    depends_on: [broker-1]
    environment:
      <<: *environment
      FLOTILLA_NODE_ID: 2
      FLOTILLA_ADVERTISE: containers://broker-2:9092,host://127.0.0.1:9093
      FLOTILLA_HTTP_ADVERTISE: localhost:8081
    ports: ["127.0.0.1:9093:19092", "127.0.0.1:8081:8080"]
    volumes: ["data-2:/var/lib/flotilla"]

  broker-3:
    <<: *broker
    depends_on: [broker-1]
    environment:
      <<: *environment
      FLOTILLA_NODE_ID: 3
      FLOTILLA_ADVERTISE: containers://broker-3:9092,host://127.0.0.1:9094
      FLOTILLA_HTTP_ADVERTISE: localhost:8082
    ports: ["127.0.0.1:9094:19092", "127.0.0.1:8082:8080"]
    volumes: ["data-3:/var/lib/flotilla"]

volumes:
  data-1:
  data-2:
  data-3:
