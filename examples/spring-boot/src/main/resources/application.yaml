spring:
  main.web-application-type: none
  kafka:
    bootstrap-servers: localhost:9092
    admin.fail-fast: true
    consumer:
      auto-offset-reset: earliest
      isolation-level: read_committed
      properties:
        # Otherwise a listener that starts first could create the topic, without the settings of its NewTopic bean.
        allow.auto.create.topics: false
logging.level.org.apache.kafka: warn

---
spring:
  config.activate.on-profile: products
  main.web-application-type: servlet
  kafka.producer:
    value-serializer: org.springframework.kafka.support.serializer.JacksonJsonSerializer
    properties:
      spring.json.add.type.headers: false
server:
  address: localhost
  port: 8090

---
spring:
  config.activate.on-profile: push
  # This makes the listener transactional. No two instances may have the same prefix.
  kafka.producer.transaction-id-prefix: push-${random.uuid}-
