import json
import subprocess
import sys

import openai

COMMAND = [sys.executable, "-m", "batchkit.simulator", "--until-stdin-closes", "--config"]


def test_it_serves_totals_until_its_parent_goes(shared_http):
    config = {"preset": "stalls", "record": False, "compat_price": [1, 2], "faults": {"rate_limited": {"every": 9}}}
    with subprocess.Popen([*COMMAND, json.dumps(config)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        url = process.stdout.readline().decode().strip()
        assert shared_http.get(f"{url}/health").status_code == 200
        client = openai.OpenAI(base_url=f"{url}/compat/local/v1", api_key="any", http_client=shared_http)
        usage = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}]).usage
        totals = shared_http.get(f"{url}/ledger").json()
    assert process.returncode == 0
    assert totals["cost_usd"] == (usage.prompt_tokens + 2 * usage.completion_tokens) / 1e6
    assert totals["by_model"]["compat/local/m"]["requests"] == totals["requests"] == 1


def test_a_misspelt_setting_is_named():
    result = subprocess.run([*COMMAND, '{"faults": {"expiry": 1}}'], input="", capture_output=True, text=True)
    assert (result.returncode, "expiry" in result.stderr) == (2, True)
