import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/client.md"


def test_the_examples_on_the_client_page_run(shared, cluster):
    *programs, app_test = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    command = [sys.executable, "-c", "\n".join(programs)]
    shown = subprocess.check_output(command, env=shared.env, text=True, timeout=60)
    assert "'value': 'blue'" in shown and "{'visits': 1}" in shown
    exec(app_test + "test_edits_made_apart_merge(cluster)", {"cluster": cluster})
