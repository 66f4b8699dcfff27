# The client's settings, and every consumer's defaults.
brokers: ['${BROKERS:-localhost:9092}']
client_id: shop
handler_timeout: 30s
show_keys: true
group_control: true

# A consumer's group is its name.
consumers:
  billing:
    topics: [orders]
    concurrency: 8
  shipping:
    topics: [invoices]
    failure: {attempts: 5, then: dead_letter}
  audit:
    topics: [orders, invoices]
    start_at: earliest
    restart:
      consumer: {on_exhausted: hold}

tasks:
  http: {}
  report: {max_restarts: 10, window: 10m}
