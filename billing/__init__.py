"""Money: amounts, prices, usage and the ledgers that keep them. Nothing here knows of HTTP callers."""
