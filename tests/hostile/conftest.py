import asyncio

import pytest

HANG_SECONDS = 60


@pytest.fixture
def rounds():
    """How many mutations to try on each route. Raise it for a longer hunt."""
    return 20


@pytest.fixture
def post(proxy):
    async def post(*args, **options):
        return await asyncio.wait_for(proxy.post(*args, **options), HANG_SECONDS)

    return post
