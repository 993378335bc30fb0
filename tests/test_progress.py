import io
import sys
from types import SimpleNamespace

import pytest

from co2_opinf.progress import announce, progress_bar


@pytest.mark.parametrize("show", [None, True])
@pytest.mark.parametrize("is_closed", [False, True])
def test_nothing_is_shown_without_a_stderr(show, is_closed, monkeypatch, capsys):
    (closed := io.StringIO()).close()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", closed if is_closed else None)
        announce("A note")
        with progress_bar("Work", 2, show) as bar:
            bar.update(2)
    assert capsys.readouterr() == ("", "")


def test_a_notebook_without_widgets_gets_a_bar_of_text(monkeypatch, capsys):
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with progress_bar("Work", 2, None) as bar:
        bar.update()
        bar.refresh()
    assert "Work:  50%" in capsys.readouterr().err
