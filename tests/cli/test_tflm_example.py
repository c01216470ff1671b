import re
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "examples" / "tflm_lstm"


def test_the_walk_through_prints_what_its_page_shows(cli, monkeypatch):
    monkeypatch.chdir(FOLDER)
    steps = re.findall(r"```console\n\$ qarith (.*?)\n(.*?)```", (FOLDER / "README.md").read_text(), re.DOTALL)
    results = [cli(*command.split()) for command, _ in steps]
    assert [status for status, _, _ in results] == [1, 0]
    assert "lstm.activations is polynomial" in " ".join(results[0][1].split())
    for (_, shown), (_, out, _) in zip(steps, results, strict=True):
        assert shown.removeprefix("...\n") in out
