pytest_plugins = ["tests.support.ledgers"]
