"""The ledger that SQLite and PostgreSQL share. Each supplies only a `Database`."""
