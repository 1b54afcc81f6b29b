import re
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def test_installing_in_colab_adds_two_packages_and_upgrades_none():
    colab = dict(re.findall(r"(?m)^(\S+)==(\S+)", (ROOT / "scripts/_colab.txt").read_text()))
    declared = re.search(r"(?ms)^dependencies = \[(.*?)^\]", (ROOT / "pyproject.toml").read_text())
    wanted = map(Requirement, re.findall(r'"(.+)"', declared[1]))
    unmet = [r.name for r in wanted if r.name not in colab or colab[r.name] not in r.specifier]
    assert unmet == ["latex2mathml", "msgspec"]
