# tokentill serve --config docs/examples/stage/tokentill.yaml
chain:
  - auth
  - validator
  - use: tool_policy:ToolPolicy
    options: {forbidden: [run_shell]}
  - estimator
  - wallet
  - transcoder

providers:
  mock: {type: mock}

models:
  nova-lite: {provider: mock, price: {input: 0.06, output: 0.24}}
