# The config of compose.yaml. After an edit: docker compose kill -s HUP tokentill
ledger: ${TOKENTILL_LEDGER}
admin_token: ${TOKENTILL_ADMIN_TOKEN}
state_dir: /var/lib/tokentill
drain_seconds: 120   # keep stop_grace_period 30 s above this

providers:
  mock: {type: mock}   # answers without a vendor; put your own providers here

models:
  nova-lite:
    provider: mock
    id: amazon.nova-lite-v1:0
    price: {input: 0.06, output: 0.24, cache_read: 0.015}
