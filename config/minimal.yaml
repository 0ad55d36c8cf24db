# yaml-language-server: $schema=tokentill.schema.json
# One provider and one model. The ledger is SQLite, and the price comes from the catalogue.

providers:
  openai:
    type: openai
    api_key: ${OPENAI_API_KEY}

models:
  gpt-4o-mini:
    provider: openai
