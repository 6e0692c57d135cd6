# One server of each kind, on loopback, for trying Lockwright out: docker compose up --wait
services:
  redis:
    image: redis:7.4.2
    command: [redis-server, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 15

  etcd:
    image: bitnamilegacy/etcd:3.5.21
    environment:
      ALLOW_NONE_AUTHENTICATION: "yes"
      ETCD_ADVERTISE_CLIENT_URLS: http://127.0.0.1:2379
    ports: ["127.0.0.1:2379:2379"]
    healthcheck:
      test: [CMD, etcdctl, endpoint, health]
      interval: 2s
      retries: 15

  zookeeper:
    image: zookeeper:3.9.3
    ports: ["127.0.0.1:2181:2181"]
    healthcheck:
      test: [CMD, zkServer.sh, status]
      interval: 5s
      retries: 15
