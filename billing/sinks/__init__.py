"""Where a ledger's entries go: a file, a webhook or a billing service. docs/sinks.md describes each."""
