providers:
  mock: {type: mock}

models:
  nova-lite: {provider: mock, price: {input: 0.06, output: 0.24}}
