"""promtool runs each rule on a healthy and on a troubled server."""

import subprocess

import yaml

from tests.support.product import ROOT
from tests.support.programs import find_program

RULES = ROOT / "config/alerts.yaml"
# For each series, its values while all is well and while not, a minute apart.
SERIES = {
    "up": ("1x30", "0x30"),
    "segment_ready": ("1x30", "0x30"),
    'segment_can_issue{kind="snowflake",instance="b"}': ("1x30", "0x30"),
    'segment_ready{instance="b"}': ("1x30", "1x30"),
    "segment_workers": ("2x30", "1x30"),
    "segment_workers_configured": ("2x30", "2x30"),
    "segment_store_halted": ("0x30", "1x30"),
    "segment_witness_majority_lost": ("0x30", "1x30"),
    "segment_witness_voting": ("1x30", "0x30"),
    'segment_protection{level="claiming"}': ("1x10 0x19", "1x30"),
    "segment_series_halted": ("0x30", "1x30"),
    "segment_tags_blocked": ("0x30", "1x30"),
    "segment_tags_differing": ("0x30", "1x30"),
    "segment_series_padding_used_ratio": ("0.7x30", "0.9x30"),
    "segment_reply_refusals_total": ("0 1x29", "0+5x30"),
    "segment_store_up": ("1x30", "0x30"),
    "segment_store_rewinds_total": ("0x30", "3x30"),
    "segment_store_last_rewind_timestamp_seconds": ("0x30", "60x30"),
    "segment_load_failures_total": ("0 1x29", "0+12x30"),
    "segment_buffered_seconds": ("100x30", "100x30"),
    "segment_waits_total": ("0+1x30", "0+600x30"),
    "segment_ceiling_used_ratio": ("0.7x30", "1x30"),
    "segment_headroom_ids": ("5x30", "0x30"),
    "segment_snowflake_failing": ("0x30", "1x30"),
    "segment_snowflake_lease_seconds": ("5x30", "0x30"),
    "segment_snowflake_clock_rollbacks_total": ("1x30", "0x20 1x9"),
    "segment_tokens_age_seconds": ("1x30", "0+60x30"),
}


def promtool(*arguments):
    command = [find_program("promtool", package="prometheus"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def with_job(series):
    name, _, labels = series.removesuffix("}").partition("{")
    return f'{name}{{job="segment-service",{labels}}}'


def case(troubled, firing):
    return {
        "interval": "61s",  # as real scrapes do, they fall between the evaluations
        "input_series": [
            {"series": with_job(name), "values": values[troubled]}
            for name, values in SERIES.items()
        ],
        "promql_expr_test": [
            {
                "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": "25m",
                "exp_samples": [{"labels": f'{{alertname="{n}"}}', "value": 1} for n in firing],
            }
        ],
    }


def test_every_alert_fires_in_trouble_and_none_otherwise(tmp_path):
    promtool("check", "rules", RULES)
    alerts = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]
    tests = {"rule_files": [str(RULES)], "tests": [case(False, []), case(True, alerts)]}
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(tests))
    promtool("test", "rules", tmp_path / "tests.yaml")
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [alert for alert in alerts if f"`{alert}`" not in manual] == []
