"""The chaos checks can fail."""

from tests.chaos.run import Plan, Run
from tests.chaos.sabotage import SABOTAGES


async def test_each_rule_broken_on_purpose_is_caught_by_its_check(tmp_path):
    plan = Plan(
        "sqlite", requests=400, lease=1, proxies=1, callers=30, faults=False, sabotage=tuple(SABOTAGES)
    )
    run = await Run(plan, tmp_path).perform()
    assert run.violations.keys() >= {check for _, _, check in SABOTAGES.values()}
