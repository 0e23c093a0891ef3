"""The workflow that people copy."""

import pages
import pytest
import yaml


@pytest.mark.slow
def test_its_commands_pass(workspace):
    workflow = yaml.safe_load((pages.ROOT / "examples/github-workflow.yml").read_text())
    commands = [
        step["run"]
        for step in workflow["jobs"]["engine"]["steps"]
        if step.get("run", "").startswith("smforge")
    ]
    assert [command.split()[1] for command in commands] == ["build", "verify", "check", "diff"]
    workspace.run("echo '{targets: [sm_75, l4], ops: [{name: a, gemm: {n: 64, k: 64}}]}' >profile.yaml")
    workspace.run("printf 'name, driver_version\\nTesla T4, 580.65.06\\nNVIDIA L4, 580.65.06\\n' >fleet.csv")
    workspace.run("smforge build profile.yaml -o released.engine")
    for command in commands:
        workspace.run(f"GITHUB_SHA=9f2c1e0; {command}")
