import re

from matplotlib.image import imread

from jaxbayes import demo


def test_demo_prints_the_accuracies_and_writes_pictures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    demo.run(resolution=64)
    accuracies = re.findall(r"accuracy (\S+)", capsys.readouterr().out)
    assert [float(a) for a in accuracies] == [0.965, 0.95, 0.91, 0.91]
    for name in ("strong_covariance.png", "zero_covariance.png"):
        assert imread(tmp_path / name).std() > 0
