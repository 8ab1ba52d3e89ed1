import pytest


@pytest.mark.parametrize(
    ("chosen", "suited", "words"),
    [("cuda", True, ", in use"), ("cuda", False, "too old"), ("cpu", False, "finds no GPU")],
)
def test_version_says_whether_the_kernels_run(run, monkeypatch, chosen, suited, words):
    monkeypatch.setattr("rgbw_isp.native.cuda_version", lambda: "13.0")
    monkeypatch.setattr("rgbw_isp.native.gpu.choose_device", lambda name: chosen)
    monkeypatch.setattr("rgbw_isp.native.gpu.runs_our_kernels", lambda index: suited)
    code, output, _ = run("--version")
    assert code == 0 and words in output
